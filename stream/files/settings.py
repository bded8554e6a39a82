"""The settings for files. They live beside the decoders, which this package imports."""

from stream.decoding.file_settings import FileSettings

__all__ = ["FileSettings"]
