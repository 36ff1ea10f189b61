"""Image-text-to-text models of two architectures, tiny and random."""

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

CONTROL = ["<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|image_pad|>", "<|video_pad|>", "<|vision_end|>"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% for c in m.content %}"
    "{{ c.text or '<|vision_start|><|image_pad|><|vision_end|>' }}{% endfor %}<|im_end|>{% endfor %}"
    "<|im_start|>assistant\n"
)
LAYERS = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT = {**LAYERS, "vocab_size": 300, "num_key_value_heads": 2, "head_dim": 16, "initializer_range": 0.2}


def tokenizer():
    spelling = Tokenizer(models.BPE())
    spelling.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    spelling.train_from_iterator(["Yes", "No"], trainers.BpeTrainer(special_tokens=CONTROL, initial_alphabet=alphabet))
    return transformers.Qwen2TokenizerFast(tokenizer_object=spelling, eos_token="<|im_end|>", unk_token=None)


def qwen3_vl():
    """The default judge's architecture."""
    rope = {"rope_type": "default", "mrope_section": [4, 2, 2], "mrope_interleaved": True}
    sight = {"depth": 2, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
    config = transformers.Qwen3VLConfig(
        text_config={**TEXT, "rope_scaling": rope},
        vision_config={**sight, "deepstack_visual_indexes": [0], "num_position_embeddings": 16},
        vision_start_token_id=2,
        image_token_id=3,
        video_token_id=4,
        vision_end_token_id=5,
        tie_word_embeddings=True,
    )
    pictures, videos = transformers.Qwen2VLImageProcessor(patch_size=16), transformers.Qwen3VLVideoProcessor()
    return config, transformers.Qwen3VLProcessor(pictures, tokenizer(), videos, chat_template=TEMPLATE)


def llava():
    """It has no chat template, and its processor crops the centre of a picture."""
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(**LAYERS, image_size=32, patch_size=8),
        text_config=transformers.LlamaConfig(**TEXT),
        image_token_index=3,
    )
    pictures = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    options = {"image_token": CONTROL[3], "num_additional_image_tokens": 1, "vision_feature_select_strategy": "default"}
    return config, transformers.LlavaProcessor(pictures, tokenizer(), patch_size=8, **options)


def save_judge(architecture, folder):
    config, processor = architecture()
    torch.manual_seed(0)
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder
