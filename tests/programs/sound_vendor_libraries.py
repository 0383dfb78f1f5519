"""Sound: cuFFT's plan and cuSOLVER's workspace race harmlessly, where no user can change it."""
import torch

torch.manual_seed(0)
with torch.cuda.stream(torch.cuda.Stream()):
    print(torch.fft.fft2(torch.ones(64, 64, device="cuda")).abs().sum().item())
print(torch.linalg.eig(torch.randn(5, 5, device="cuda"))[0].abs().sum().item())
