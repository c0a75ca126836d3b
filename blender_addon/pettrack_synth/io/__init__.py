"""Storage: the shard schema and writer, the dataset index, file locks and the track reader."""
