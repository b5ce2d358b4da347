import torch


class Model(torch.nn.Module):
    def forward(self, x, mean, variance):
        return torch.native_batch_norm(x, None, None, mean, variance, True, 0.1, 1e-5)


example = (torch.arange(6.0).reshape(3, 2), torch.zeros(2), torch.ones(2))
program = torch.export.export(Model(), example)
