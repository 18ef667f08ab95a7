"""Compares tcopy.transformers with transformers on real checkpoints, which it downloads.

`make check-real-models` runs this. The tests make the same comparison on tiny ones.
"""

import tiny_models
import torch

import tcopy
import tcopy.transformers

MODELS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("llama", torch.float32),
    "openai-community/gpt2": ("gpt2", torch.bfloat16),
    "google-t5/t5-small": ("t5", torch.float16),
    "google-bert/bert-base-uncased": ("bert", torch.bfloat16),
    "openai/whisper-tiny": ("whisper", torch.bfloat16),
    "microsoft/resnet-50": ("resnet", torch.bfloat16),
}


def compare(client, source, model_class, options):
    plain = model_class.from_pretrained(source, **options)
    for _first_and_later in range(2):
        model = tcopy.transformers.from_pretrained(model_class, source, **options)
        tiny_models.check_same(model, plain)
        tiny_models.check_shared(client, model)
    [row] = client.names()
    client.unpublish(row["name"])
    print(f"{source}, {model.dtype}: the same, on {row['bytes'] >> 20} MiB shared", flush=True)


def main():
    with tcopy.start_daemon("--memory-limit", "cpu=4G"), tcopy.connect() as client:
        for source, (kind, cast) in MODELS.items():
            for options in {}, {"dtype": cast}:
                compare(client, source, tiny_models.auto_class(kind), options)


if __name__ == "__main__":
    main()
