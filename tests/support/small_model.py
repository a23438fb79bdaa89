"""Download SmolLM2 and write it in llama.cpp's format. It needs the dependency group `local-model`, and no torch.

python small_model.py OUT.gguf
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  teaches numpy bfloat16
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def read(name):
    return json.loads(Path(hf_hub_download(MODEL, f"{name}.json")).read_text())


def describe_network(out, config):
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_block_count(config["num_hidden_layers"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def describe_tokenizer(out, config):
    tokenizer = read("tokenizer")
    vocabulary = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(vocabulary)
    out.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in vocabulary])
    out.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)
    out.add_chat_template(read("tokenizer_config")["chat_template"])


def add_weights(out, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, stored in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        tensor, target = stored.astype(np.float32), names.get_name(name, try_suffixes=(".weight",))
        # llama.cpp interleaves the rotary pairs.
        if heads := rotated.get(name.split(".")[-2]):
            tensor = tensor.reshape(heads, 2, tensor.shape[0] // heads // 2, -1).swapaxes(1, 2).reshape(tensor.shape)
        if tensor.ndim == 1:
            out.add_tensor(target, tensor)
        else:
            eight_bits = gguf.GGMLQuantizationType.Q8_0
            out.add_tensor(target, gguf.quants.quantize(tensor, eight_bits), raw_dtype=eight_bits)


if __name__ == "__main__":
    writer, configuration = gguf.GGUFWriter(sys.argv[1], "llama"), read("config")
    describe_network(writer, configuration)
    describe_tokenizer(writer, configuration)
    add_weights(writer, configuration)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
