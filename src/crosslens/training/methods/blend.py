"""Ours: the zero-shot vector with class evidence appended, so that labels sharpen search without replacing it.

score(image, text) = cos(image, text) + α · √p(image) · √p(text)
"""
