"""The documented import path of :func:`pack_model`."""

from pettrack_train.models.packaged import pack_model as pack_model
