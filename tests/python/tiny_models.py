"""Checkpoints of real architectures, small enough to make in a test."""

import tokenizers
import torch
import transformers

WORDS = torch.tensor([[5, 9, 7, 3]])

_TEXT = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
_TEXT |= {"num_attention_heads": 2, "initializer_range": 0.5}
_LLAMA = _TEXT | {"num_key_value_heads": 2}
_TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
_WHISPER = {"vocab_size": 64, "d_model": 32, "num_mel_bins": 8, "max_source_positions": 10}
for _side in "encoder", "decoder":
    _WHISPER |= {f"{_side}_layers": 1, f"{_side}_attention_heads": 2, f"{_side}_ffn_dim": 48}
_EXPERTS = {"n_routed_experts": 4, "num_experts_per_tok": 2, "n_group": 1, "topk_group": 1}
_EXPERTS |= {"first_k_dense_replace": 1, "moe_intermediate_size": 16, "kv_lora_rank": 8}

# The Auto class, and the config.
KINDS = {
    "llama": ("CausalLM", _LLAMA | {"tie_word_embeddings": True}),
    "gpt2": ("CausalLM", {"vocab_size": 64, "n_embd": 32, "n_layer": 2, "n_head": 2} | _TOKENS),
    "mixtral": ("CausalLM", _LLAMA | {"num_local_experts": 4}),
    "deepseek_v3": ("CausalLM", _LLAMA | _EXPERTS | {"q_lora_rank": 8}),
    "t5": ("Seq2SeqLM", {"vocab_size": 64, "d_model": 32, "d_ff": 48, "num_layers": 1} | _TOKENS),
    "bert": ("MaskedLM", _TEXT),
    "whisper": ("SpeechSeq2Seq", _WHISPER | _TOKENS | {"init_std": 0.5}),
    "resnet": ("ImageClassification", {"hidden_sizes": [8, 16], "depths": [1, 1]}),
}


def auto_class(kind):
    return getattr(transformers, f"AutoModelFor{KINDS[kind][0]}")


def save(kind, folder, seed=0, **changes):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(kind, **KINDS[kind][1] | changes)
    model = auto_class(kind).from_config(config).eval()
    if model.can_generate():
        model.generation_config.suppress_tokens = list(range(2, 30))
        model.generation_config.begin_suppress_tokens = None
        model.generation_config._from_model_config = False
    model.save_pretrained(folder)
    return model


def save_tokenizer(folder):
    words = {f"w{number}": number for number in range(64)}
    splitter = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, unk_token="w0"))
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=splitter)
    tokenizer.save_pretrained(folder)
    return tokenizer


def run(model):
    """Its logits, and what it generates if it can."""
    noise = torch.Generator().manual_seed(0)
    inputs = {"input_ids": WORDS}
    if model.main_input_name == "pixel_values":
        inputs = {"pixel_values": torch.randn(1, 3, 64, 64, generator=noise).to(model.dtype)}
    if model.main_input_name == "input_features":
        shape = 1, model.config.num_mel_bins, 2 * model.config.max_source_positions
        inputs = {"input_features": torch.randn(shape, generator=noise).to(model.dtype)}
    decoder = {"decoder_input_ids": WORDS} if model.config.is_encoder_decoder else {}
    with torch.inference_mode():
        outputs = [model(**inputs, **decoder).logits]
        if model.can_generate():
            outputs.append(model.generate(**inputs, max_new_tokens=6, do_sample=False))
    return outputs


def check_same(model, plain):
    """In all that a user can see."""

    def describe(model):
        named = [*model.named_parameters(remove_duplicate=False), *model.named_buffers()]
        firsts = {id(tensor): key for key, tensor in reversed(named)}
        facts = [(key, type(t), t.stride(), t.requires_grad, firsts[id(t)]) for key, t in named]
        generation = model.can_generate() and model.generation_config.to_dict()
        modes = [module.training for module in model.modules()]
        return dict(named), [type(model), facts, model.config.to_dict(), generation, modes]

    (tensors, facts), (plain_tensors, plain_facts) = describe(model), describe(plain)
    assert facts == plain_facts
    torch.testing.assert_close(tensors, plain_tensors, rtol=0, atol=0)
    torch.testing.assert_close(run(model), run(plain), rtol=0, atol=0)


def check_shared(client, module):
    """A put with copy=False takes only what lies in tcopy's memory, unwritten."""
    client.put_many(dict(module.named_parameters()), copy=False)
