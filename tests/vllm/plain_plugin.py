"""The entry points by which vLLM finds the plain platform. vLLM is half imported at the first."""


def name_platform() -> str:
    return "plain_platform.PlainPlatform"


def install_kernels() -> None:
    import plain_kernels

    plain_kernels.install()
