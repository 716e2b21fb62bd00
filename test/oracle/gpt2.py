"""What transformers' GPT-2 computes: small models for the kernels, a tiny pretrained one, and with `real`, the published two."""

import bz2
import json
import lzma
import sys

import numpy as np
import torch
from common import FIXTURES, expectations, generate, write_fixture
from forms import FORMS, write_zip
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

TEXTS = [
    "Hello world! It's 2024; we've 3.14159 reasons, and THEY'RE   spaced\t\toddly.\n\n\n  The end. ",
    "Größenwahn à la française, ¿señor? Привет, мир. Γειά σου. مرحبا بالعالم שלום नमस्ते दुनिया",
    "日本語のテキスト、中文文本。한국어 ภาษาไทย 👩‍👩‍👧 🎉e\u0301 ½²٣ \u00a0\u2003x\u0085y\ufeffz constructor __proto__<|endoftext|> after",
]
CORPUS = "The shoal turns as one fish, though no fish leads it."
PREFIX = "The shoal"

# Between them: both GELUs, biases or none, sizes that are no multiple of four, a table in pieces, and a long window.
CASES = {
    "GPT-2": dict(
        config=dict(vocabulary=37, positions=16, width=16, inner=64, layers=2, heads=2, exactGelu=False, biases=True),
        training=dict(context=12, windows=3, batchSize=3, optimizer="sgd", weightDecay=0, clip=0), lr=0.5, steps=1),
    "odd sizes": dict(
        config=dict(vocabulary=10, positions=9, width=18, inner=37, layers=1, heads=3, exactGelu=True, biases=False),
        training=dict(context=7, windows=3, batchSize=2, optimizer="sgd", weightDecay=0, clip=0.1), lr=0.5, steps=2),
    "large for 1 MiB": dict(
        config=dict(vocabulary=17001, positions=260, width=16, inner=64, layers=1, heads=2, exactGelu=True, biases=False),
        training=dict(context=260, windows=2, batchSize=2, optimizer="adamw", beta2=0.99, weightDecay=0.1, clip=0.05), lr=0.01, steps=2),
}


def values_for(name, shape, seed):
    spread = (0.7, 1.3) if "ln_" in name and name.endswith("weight") else (-0.4, 0.4)
    return generate({"shape": list(shape), "low": spread[0], "high": spread[1], "seed": seed})


def build(config):
    model = GPT2LMHeadModel(GPT2Config(
        vocab_size=config["vocabulary"], n_positions=config["positions"], n_embd=config["width"], n_inner=config["inner"],
        n_layer=config["layers"], n_head=config["heads"], activation_function="gelu" if config["exactGelu"] else "gelu_new",
        bos_token_id=0, eos_token_id=0, attn_implementation="eager")).eval()
    trained = {}
    for name, parameter in model.transformer.named_parameters():
        if config["biases"] or not name.endswith("bias"):
            trained[name] = parameter
            parameter.data = values_for(name, parameter.shape, len(trained))
    return model, trained


def loss_of(model, windows):
    logits = model(windows[:, :-1]).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


def kernel_case(name, config, training, lr, steps):
    def compute(dtype):
        model, trained = build(config)
        model.to(dtype)
        before = {key: parameter.detach().clone() for key, parameter in trained.items()}
        groups = [{"params": [each], "weight_decay": training["weightDecay"] * (each.dim() > 1)} for each in trained.values()]
        optimizer = torch.optim.SGD(groups, lr) if training["optimizer"] == "sgd" else torch.optim.AdamW(groups, lr, (0.9, training["beta2"]))
        shape = [training["windows"], training["context"] + 1]
        windows = [generate({"shape": shape, "low": 0, "high": config["vocabulary"], "whole": True, "seed": 100 + step}).long() for step in range(steps)]
        result = {"logits": model(windows[0][:1, :7]).logits}
        for step in range(steps):
            optimizer.zero_grad()
            result[f"loss {step}"] = loss_of(model, windows[step])
            result[f"loss {step}"].backward()
            if training["clip"]:
                torch.nn.utils.clip_grad_norm_(trained.values(), training["clip"])
            optimizer.step()
        return {**result, **{key: parameter - before[key] for key, parameter in trained.items()}}

    return {"name": name, "config": {**config, "epsilon": 1e-5}, "training": training, "lr": lr, "steps": steps, "expected": expectations(compute)}


def write_tiny(folder):
    trainer = ByteLevelBPETokenizer()
    trainer.train_from_iterator([*TEXTS, CORPUS] * 2, vocab_size=401, special_tokens=["<|endoftext|>"])
    PreTrainedTokenizerFast(tokenizer_object=trainer._tokenizer, eos_token="<|endoftext|>").save_pretrained(folder)
    build({**CASES["GPT-2"]["config"], "vocabulary": 401, "positions": 48})[0].save_pretrained(folder)
    (folder / "generation_config.json").unlink()


def write_corpora():
    text = "\n".join(TEXTS).encode()
    (FORMS / "text.bz2").write_bytes(bz2.compress(text))
    (FORMS / "text.xz").write_bytes(lzma.compress(text))
    write_zip("text.zip", {"text.txt": text})
    np.savez_compressed(FORMS / "tokens.npz", np.array([5, 6, 7]), np.array([400, 8]))


def pretrained_case(name, source, texts=TEXTS):
    tokenizer, model = AutoTokenizer.from_pretrained(source), GPT2LMHeadModel.from_pretrained(source).eval()
    prompt = torch.tensor([tokenizer.encode(PREFIX)])
    greedy = prompt
    with torch.no_grad():
        for _ in range(24):
            greedy = torch.cat([greedy, model(greedy).logits[:, -1:].argmax(-1)], 1)
    logits = expectations(lambda dtype: {"logits": model.to(dtype)(greedy[:, :7]).logits})
    optimizer, losses = torch.optim.Adam(model.parameters(), 1e-4), []
    for _ in range(3):
        optimizer.zero_grad()
        loss = loss_of(model, torch.tensor([tokenizer.encode(CORPUS)]))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return {
        "name": name, "texts": [[text, tokenizer.encode(text)] for text in texts], "corpus": CORPUS, "losses": losses,
        "prefix": PREFIX, "tokens": greedy[0].tolist(), "greedy": tokenizer.decode(greedy[0], clean_up_tokenization_spaces=False), "logits": logits,
    }


if __name__ == "__main__":
    if sys.argv[1:] == ["real"]:
        write_fixture("gpt2-real", [pretrained_case("distilgpt2", "distilbert/distilgpt2"), pretrained_case("124M", "openai-community/gpt2")])
    elif sys.argv[1:]:
        # A folder that Shoal wrote.
        model, problems = GPT2LMHeadModel.from_pretrained(sys.argv[1], output_loading_info=True)
        assert not any(problems.values()), problems
        print(json.dumps(pretrained_case("", sys.argv[1], [])["greedy"]))
    else:
        write_fixture("gpt2", [kernel_case(name, **case) for name, case in CASES.items()])
        write_corpora()
        write_tiny(FIXTURES / "gpt2-tiny")
        write_fixture("gpt2-tiny", [pretrained_case("gpt2-tiny", FIXTURES / "gpt2-tiny")])
