import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.log1p(x) * 1000


example = (torch.tensor([0.0004], dtype=torch.float16),)
program = torch.export.export(Model(), example)
