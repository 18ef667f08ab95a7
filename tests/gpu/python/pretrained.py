"""A tiny transformers model: loaded by a process that is then killed, attached, and refreshed.

On a GPU, a graph is captured on each version.
"""

import argparse
import tempfile

import step

N_WORDS = 512


def load(folder, device):
    transformers = step.need_transformers()
    from tcopy.transformers import from_pretrained

    auto = transformers.AutoModelForCausalLM
    return from_pretrained(auto, folder, device=device, name="tiny", dtype="float16")


def save_and_load(_parent, folder, device):
    step.need_torch(device)
    transformers = step.need_transformers()
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(
        vocab_size=N_WORDS, num_attention_heads=4, tie_word_embeddings=True, **sizes
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    load(folder, device)


def replay(torch, function):
    """Libraries must have started before a capture, and on a stream other than the default one."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        function()
    with torch.cuda.graph(graph, stream=stream):
        result = function()
    graph.replay()
    torch.cuda.synchronize()
    return result


def compare(torch, model, plain):
    words = torch.arange(32, device=model.device).view(2, 16)

    def feed_forward(model):
        """A whole pass may look at its mask from the host, which a capture forbids."""
        return model.lm_head(model.model.layers[0].mlp(model.model.embed_tokens(words)))

    with torch.inference_mode():
        torch.testing.assert_close(model.state_dict(), plain.state_dict(), rtol=0, atol=0)
        torch.testing.assert_close(model(words).logits, plain(words).logits)
        if model.device.type != "cpu":
            found = replay(torch, lambda: feed_forward(model))
            torch.testing.assert_close(found, feed_forward(plain))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    device = parser.parse_args().device

    tcopy = step.need_tcopy()
    with tempfile.TemporaryDirectory() as folder:
        loader = step.Peer("loader", save_and_load, folder, device)
        torch, transformers = step.need_torch(device), step.need_transformers()
        loader.receive()
        loader.kill()

        model = load(folder, device)
        n_bytes = 0 if device == "cpu" else torch.cuda.memory_allocated()
        if n_bytes > model.get_memory_footprint() / 10:
            step.fail(f"PyTorch allocated {n_bytes} bytes for weights that are resident")
        plain = transformers.LlamaForCausalLM.from_pretrained(folder, dtype="float16").to(device)
    compare(torch, model, plain)

    from tcopy.torch import attach

    attached, client = attach(model, "tiny"), tcopy.connect()
    n_storages = client.status()["storages"]
    with torch.no_grad():
        client.update("tiny", {"model.embed_tokens.weight": plain.lm_head.weight.mul_(2)})
    if not attached.refresh():
        step.fail("the refresh found no new version")
    step.wait_until(lambda: client.status()["storages"] == n_storages, "the old version stays")
    compare(torch, model, plain)
    client.unpublish("tiny")
    return f"transformers {transformers.__version__} attaches and refreshes a model on {device}"


if __name__ == "__main__":
    step.run(main)
