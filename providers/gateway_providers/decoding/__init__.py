"""The reply decoder: frames in; deltas and a checked reply out, however the frames were split."""

from gateway_providers.decoding.decoder import Decoder
from gateway_providers.decoding.expectations import Expectations
from gateway_providers.decoding.limits import LimitExceeded
from gateway_providers.decoding.schema import fits_schema

__all__ = ["Decoder", "Expectations", "LimitExceeded", "fits_schema"]
