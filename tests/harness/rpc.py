"""A grpcio client of `lowmark.v1.Log` that learns the messages by server reflection."""

import grpc
from google.protobuf import descriptor_pool, message_factory
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from grpc_status import rpc_status

from harness.wait import PATIENCE_S

SERVICE = "lowmark.v1.Log"
# Without a pool of its own, a new channel inherits the reconnect back-off of one that saw the broker die.
_CHANNEL_OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]


class LogClient:
    """Call methods by name, with the request's fields as keywords: `log.Consume(topic="t", offset=3)`."""

    def __init__(self, address):
        self.channel = grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        self._pool = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(self.channel))
        self._methods = self._pool.FindServiceByName(SERVICE).methods_by_name

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()

    def __getattr__(self, name):
        if name not in self._methods:
            raise AttributeError(f"{SERVICE} has no method {name}")
        method = self._methods[name]
        request = message_factory.GetMessageClass(method.input_type)
        reply = message_factory.GetMessageClass(method.output_type)
        kind = self.channel.unary_stream if method.server_streaming else self.channel.unary_unary
        call = kind(f"/{SERVICE}/{name}", request.SerializeToString, reply.FromString)
        return lambda **fields: call(request(**fields), timeout=PATIENCE_S)


def error_info(error):
    """The `google.rpc.ErrorInfo` that a failed call carries."""
    info = ErrorInfo()
    assert any(detail.Unpack(info) for detail in rpc_status.from_call(error).details), f"no ErrorInfo in {error}"
    return info
