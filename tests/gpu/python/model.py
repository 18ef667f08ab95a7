"""A small PyTorch model runs from resident weights, whose publisher has been killed."""

import argparse

import step

N_WORDS, WIDTH = 1000, 256


def new_model(torch):
    """The same weights in every process. The first and the last are tied."""
    nn = torch.nn
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Embedding(N_WORDS, WIDTH),
        nn.Linear(WIDTH, 4 * WIDTH),
        nn.GELU(),
        nn.Linear(4 * WIDTH, WIDTH),
        nn.LayerNorm(WIDTH),
        nn.Linear(WIDTH, N_WORDS, bias=False),
    )
    model[-1].weight = model[0].weight
    return model


def publish(_parent, device):
    model = new_model(step.need_torch(device)).to(device)
    step.need_tcopy().connect().publish("model", model.state_dict())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    device = parser.parse_args().device

    tcopy = step.need_tcopy()
    publisher = step.Peer("publisher", publish, device)
    torch = step.need_torch(device)
    publisher.receive()
    publisher.kill()

    model = new_model(torch).to("meta")
    model.load_state_dict(tcopy.connect().open("model").torch(), assign=True)
    if device != "cpu" and (n_bytes := torch.cuda.memory_allocated()):
        step.fail(f"PyTorch allocated {n_bytes} bytes for weights that are resident")
    if model[-1].weight.data_ptr() != model[0].weight.data_ptr():
        step.fail("the tied weights are no longer one")

    private = new_model(torch).to(device)
    words = torch.arange(N_WORDS, device=device)
    with torch.inference_mode():
        torch.testing.assert_close(model.state_dict(), private.state_dict(), rtol=0, atol=0)
        torch.testing.assert_close(model(words), private(words), rtol=1e-4, atol=1e-3)
    return f"torch {torch.__version__} runs a model from resident weights on {device}"


if __name__ == "__main__":
    step.run(main)
