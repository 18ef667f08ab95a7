def targets():
    return iter(())
