"""A shop's recommender: two towers and a ranker that read one table of items."""

import torch
from torch import nn


def mlp(*widths):
    layers = [part for pair in zip(widths, widths[1:], strict=False) for part in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class UserTower(nn.Module):
    def __init__(self, items):
        super().__init__()
        self.items, self.layers = items, mlp(items.embedding_dim, 128, items.embedding_dim)
        self.dropout = nn.Dropout()

    def forward(self, history):
        mean = self.items(history).sum(1) / (history > 0).sum(1, keepdim=True).clamp(min=1)
        return self.layers(self.dropout(mean))


class Shop(nn.Module):
    """Item 0 pads a history. With `attends`, the ranker weighs the history for each candidate, as DIN does."""

    def __init__(self, items, dim, attends):
        super().__init__()
        self.items = nn.Embedding(items, dim, padding_idx=0)
        self.user_tower, self.item_tower = UserTower(self.items), mlp(dim, 128, dim)
        self.attention = mlp(4 * dim, 32, 1) if attends else None
        self.head = mlp((4 if attends else 3) * dim + 1, 256, 128, 1)

    def catalogue(self):
        return self.item_tower(self.items.weight)

    def predict(self, history, item, price):
        """A history of one sample serves every item."""
        row = self.items(item)
        taste = self.user_tower(history).expand_as(row)
        features = [taste, row, taste * row, price[:, None] / 100]
        if self.attention:
            query, keys = torch.broadcast_tensors(row[:, None], self.items(history))
            weights = self.attention(torch.cat([query, keys, query - keys, query * keys], 2))
            features.append((weights.masked_fill(history[..., None] == 0, -1e9).softmax(1) * keys).sum(1))
        return self.head(torch.cat(features, 1)).squeeze(1)


def padded(rows, length):
    return torch.tensor([[0] * (length - len(rows)) + rows])


def graphs_of(model, length):
    history, item = torch.randint(model.items.num_embeddings, (3, length)), torch.tensor([1, 2, 3])
    return {"user": (model.user_tower, (history,)), "rank": (model.predict, (history, item, 50 * torch.rand(3)))}
