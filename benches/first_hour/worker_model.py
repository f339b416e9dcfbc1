# mypy: disable-error-code="import-not-found"
"""Steps a model with random weights in the plain loop that `fit` estimates."""

from __future__ import annotations

from typing import Any

import torch
import transformers
from settings import Setting
from worker_device import DTYPES, Device

# The first step makes the optimizer's state, and the third shows whether the cache still grows.
STEPS = 3
# `fit` gives these a classifier, and the other families a language model's head.
ENCODERS = ("bert", "roberta", "distilbert")


def build_model(device: Device, setting: Setting, config: Any) -> Any:
    if config.model_type in ENCODERS:
        head = transformers.AutoModelForSequenceClassification
    else:
        head = transformers.AutoModelForCausalLM
    # Versions 4 and 5 of transformers name the dtype's argument differently; both follow this.
    torch.set_default_dtype(DTYPES[setting.dtype])
    with torch.device(device.type):
        model = head.from_config(config, attn_implementation=setting.attention)
    torch.set_default_dtype(torch.float32)
    found = {parameter.dtype for parameter in model.parameters()}
    if found != {DTYPES[setting.dtype]}:
        raise TypeError(f"transformers made weights of {found}, not {setting.dtype}")
    if setting.checkpoint and hasattr(model, "activation_checkpointing_enable"):
        model.activation_checkpointing_enable()
    elif setting.checkpoint:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    return model.train(setting.optimizer is not None)


def build_optimizer(setting: Setting, model: Any) -> Any:
    # `foreach` is the default on a card, but not on the CPU.
    if setting.optimizer == "sgd":
        return torch.optim.SGD(model.parameters(), lr=1e-5, foreach=True)
    if setting.optimizer == "adamw-fused":
        return torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    return torch.optim.AdamW(model.parameters(), lr=1e-5, foreach=True)


def run_steps(device: Device, setting: Setting, model: Any) -> None:
    # No token is padding, whose ids are the lowest.
    tokens = torch.randint(
        8, model.config.vocab_size, (setting.batch, setting.seq), device=device.type
    )
    if setting.optimizer is None:
        with torch.no_grad():
            for _ in range(STEPS):
                model(input_ids=tokens)
        return
    labels = tokens[:, 0] % 2 if model.config.model_type in ENCODERS else tokens
    optimizer = build_optimizer(setting, model)
    for _ in range(STEPS):
        with torch.autocast(device.type, torch.bfloat16, enabled=setting.amp):
            loss = model(input_ids=tokens, labels=labels).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)


def step_model(
    device: Device, setting: dict[str, Any], config: str, limit: int | None
) -> dict[str, object]:
    chosen = Setting(**setting)
    with device.metered(limit) as figures:
        model = build_model(device, chosen, transformers.AutoConfig.from_pretrained(config))
        device.forget_peak()
        run_steps(device, chosen, model)
    params = sum(parameter.numel() for parameter in model.parameters())
    return {**figures, "params": params, "transformers": transformers.__version__}
