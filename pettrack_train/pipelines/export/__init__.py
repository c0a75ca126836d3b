"""Export of datasets and models in the formats of other tools."""
