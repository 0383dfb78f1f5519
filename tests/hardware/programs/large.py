"""Correct: operators at sizes where they take other kernels than PyTorch's small samples do."""

import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

torch.manual_seed(0)
torch.set_default_device("cuda")


def use(*results):
    for each in results:
        each.float().sum()


def trained(module, *inputs):
    (result := module(*inputs)).float().square().sum().backward()
    use(result, *(each.grad for each in module.parameters() if each.grad is not None))


x, index = torch.randn(300_007), torch.randint(5003, (300_007,))
rows = x[: 37 * 8009].view(37, 8009)
for each in (x, x.half(), index):
    use(*each.sort(), each.cumsum(0), each.nonzero(), each[each > 1], each.median(), each.argmax())
    use(*each.unique(return_inverse=True, return_counts=True), *each.topk(999), *each.kthvalue(77))
use(*rows.sort(), *rows.topk(50), *rows.round().mode(), rows.softmax(-1), rows.logcumsumexp(0))
use(rows.std(0), rows.norm(dim=1), rows.t().contiguous(), torch.cat([rows, rows[:, :5]], 1))
use(torch.zeros(5003).index_put_((index,), x, accumulate=True), torch.bincount(index), x.histc())
use(torch.multinomial(rows.abs(), 9, True), torch.randperm(100_003), torch.isin(index, index[:999]))
use(torch.fft.irfft(torch.fft.rfft(rows)), torch.searchsorted(x.sort()[0], x), x.quantile(0.3))

sparse = (rows * (rows > 2)).to_sparse()
use(sparse @ rows.t(), (sparse + sparse).coalesce().values(), sparse.to_sparse_csr() @ rows.t())
square = torch.randn(301, 301)
positive = square @ square.t() + 301 * torch.eye(301)
use(*torch.linalg.svd(square), *torch.linalg.eigh(positive), *torch.linalg.qr(square))
use(positive.inverse(), torch.linalg.cholesky(positive), torch.linalg.lstsq(square, square)[0])

trained(nn.Embedding(5003, 65), index[:20_011])
trained(nn.EmbeddingBag(5003, 65), index[:20_011], torch.arange(0, 20_011, 7))
for dtype in (torch.float, torch.bfloat16):
    for layout in (torch.contiguous_format, torch.channels_last):
        layers = nn.Sequential(
            *(nn.Conv2d(3, 18, 3, 2), nn.BatchNorm2d(18), nn.Conv2d(18, 18, 5, groups=18)),
            *(nn.MaxPool2d(3, 2), nn.ConvTranspose2d(18, 7, 4, 2), nn.GroupNorm(1, 7)),
        )
        images = torch.randn(5, 3, 67, 71, dtype=dtype).to(memory_format=layout)
        trained(layers.to(dtype, memory_format=layout), images)
    for width in (4099, 4096):
        trained(nn.Linear(width, 67).to(dtype), torch.randn(1031, width, dtype=dtype))

for backend in (
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
    SDPBackend.CUDNN_ATTENTION,
):
    for queries, keys in ((333, 333), (1, 2051)):
        shapes = [(2, 3, length, 64) for length in (queries, keys, keys)]
        given = [torch.randn(each, dtype=torch.half, requires_grad=True) for each in shapes]
        with sdpa_kernel([backend, SDPBackend.MATH], set_priority=True):
            result = functional.scaled_dot_product_attention(*given, is_causal=queries == keys)
        use(result, *torch.autograd.grad(result.sum(), given))

model, scaler = nn.TransformerEncoderLayer(96, 4, 200), torch.amp.GradScaler()
for optimizer in (torch.optim.AdamW, torch.optim.SGD):
    fused = optimizer(model.parameters(), 0.01, fused=True)
    with torch.autocast("cuda"):
        loss = checkpoint(model, torch.randn(77, 5, 96), use_reentrant=False).mean()
    scaler.scale(loss).backward()
    scaler.step(fused)
    scaler.update()
    fused.zero_grad()

logits = torch.randn(50, 4, 21, requires_grad=True)
labels, lengths = torch.randint(1, 21, (4, 11)), ((50, 45, 50, 33), (11, 7, 9, 3))
functional.ctc_loss(logits.log_softmax(-1), labels, *lengths).backward()
print(logits.grad.sum().item())
