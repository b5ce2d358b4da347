import torch


class Model(torch.nn.Module):
    def forward(self, x, mask):
        return torch.masked_select(x, mask)


example = (torch.tensor(1.0), torch.tensor([True]))
program = torch.export.export(Model(), example)
