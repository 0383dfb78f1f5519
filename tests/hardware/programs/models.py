"""Correct: a training step of each kind of model, and `generate`. The argument names the kind."""

import sys

import torch
import transformers as hf

SIZES = {"vocab_size": 509, "num_hidden_layers": 2, "num_attention_heads": 4, "hidden_size": 128}
WIDE = SIZES | {"intermediate_size": 264}
DECODER = WIDE | {"num_key_value_heads": 2, "eos_token_id": None, "pad_token_id": 0}


def tokens():
    return torch.randint(1, 509, (3, 37), device="cuda")


def train(model, loss):
    optimizer = torch.optim.AdamW(model.parameters())
    for half in (False, True):
        with torch.autocast("cuda", torch.bfloat16, enabled=half):
            value = loss(model)
        value.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        print(value.item())


def language(model, generates=True):
    mask = torch.ones(3, 37, dtype=torch.long, device="cuda")
    mask[0, :5] = 0
    train(model.cuda(), lambda model: model(x := tokens(), attention_mask=mask, labels=x).loss)
    for options in ({"do_sample": True, "top_k": 5, "top_p": 0.9}, {"num_beams": 2}) * generates:
        model.eval().generate(tokens(), attention_mask=mask, max_new_tokens=4, **options)


def vision(name, size):
    import torchvision

    images = torch.randn(2, 3, size, size, device="cuda")
    train(torchvision.models.get_model(name).cuda(), lambda model: model(images).square().mean())


def recurrent():
    rows = torch.randn(19, 5, 33, device="cuda")
    for kind in (torch.nn.LSTM, torch.nn.GRU):
        model = kind(33, 47, 2, bidirectional=True, dropout=0.1).cuda()
        train(model, lambda model: model(rows)[0].float().square().mean())


def graph():
    from torch_geometric.nn import GraphSAGE

    nodes, edges = torch.randn(300, 33, device="cuda"), torch.randint(300, (2, 999), device="cuda")
    train(GraphSAGE(33, 64, 2).cuda(), lambda model: model(nodes, edges).float().square().mean())


def compiled():
    model = hf.LlamaForCausalLM(hf.LlamaConfig(**DECODER | {"num_hidden_layers": 1})).cuda()
    fast = torch.compile(model, mode="reduce-overhead")
    for _ in range(4):
        loss = fast(x := tokens(), labels=x, use_cache=False).loss
        loss.backward()
        print(loss.item(), sum(each.grad.sum() for each in model.parameters()).item())
        model.zero_grad()


def static_cache():
    """`generate` compiles, and the second call's cache gets the addresses of the first's."""
    model = hf.LlamaForCausalLM(hf.LlamaConfig(**DECODER | {"num_hidden_layers": 1}))
    model = model.cuda().bfloat16().eval()
    for _ in range(2):
        print(model.generate(tokens(), max_new_tokens=6, cache_implementation="static").sum())


KINDS = {
    "gpt2": lambda: language(hf.GPT2LMHeadModel(hf.GPT2Config(**SIZES))),
    "llama": lambda: language(hf.LlamaForCausalLM(hf.LlamaConfig(**DECODER)).bfloat16()),
    "mixtral": lambda: language(hf.MixtralForCausalLM(hf.MixtralConfig(**DECODER)).bfloat16()),
    "bert": lambda: language(hf.BertForMaskedLM(hf.BertConfig(**WIDE)), generates=False),
    "t5": lambda: language(
        hf.T5ForConditionalGeneration(
            hf.T5Config(
                vocab_size=509, d_model=128, d_ff=264, num_layers=2, decoder_start_token_id=0
            )
        )
    ),
    "resnet": lambda: vision("resnet18", 65),
    "mobilenet": lambda: vision("mobilenet_v3_small", 65),
    "swin": lambda: vision("swin_t", 64),
    "recurrent": recurrent,
    "graph": graph,
    "compiled": compiled,
    "static": static_cache,
}

if __name__ == "__main__":
    torch.manual_seed(0)
    for kind in sys.argv[1:]:
        KINDS[kind]()
