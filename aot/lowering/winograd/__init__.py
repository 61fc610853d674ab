"""3x3 convolution by Winograd's minimal filtering, which makes m x m outputs from (m + 2)^2 products a channel."""
