# SPDX-License-Identifier: LGPL-2.1-or-later
"""The lane of Holoscan SDK 5's channels; see tensor_lanes.py."""

import contextlib
import gc
import time
from pathlib import Path

from tensor_lanes import DEPTH, SHAPE, torch

# After PyTorch, which loads the CUDA runtime that Holoscan's wheel goes without.
import holoscan  # isort: skip

errors, tensor, topics = holoscan.errors, holoscan.tensor, holoscan.topics
NO_ROOM = errors.BackpressuredError, errors.NotReadyError, errors.ResourceExhaustedError
BOUNDS = tensor.TensorBounds(max_shape=list(SHAPE))
KIND = {
    "dtype": tensor.DLDataType(tensor.DLDataTypeCode.DLUINT, 8, 1),
    "memory_kind": tensor.MemoryKind.CUDA_DEVICE,
    "rank": 3,
    "strides": tensor.TensorStridePolicy.CONTIGUOUS_ONLY,
}


class Idle(holoscan.Operator):
    def compute(self, context):
        raise AssertionError("the graphs are compiled only for their catalogs")


class Sink(Idle):
    port = holoscan.Input("port", holoscan.payload.Tensor)

    def setup(self, spec):
        spec.input(self.port).expects_tensor(tensor.InputSpec(bounds=BOUNDS, **KIND))

    def contract(self):
        return holoscan.Contract().trigger(holoscan.OnEach(self.port))


class Source(Idle):
    port = holoscan.Output("port", holoscan.payload.Tensor)

    def setup(self, spec):
        pooled = tensor.OutputSpec(storage="runtime_pool", bounds=BOUNDS, **KIND)
        spec.output(self.port).produces_tensor(pooled)

    def contract(self):
        return holoscan.Contract().trigger(holoscan.OnClock(period=holoscan.time.ms(4)))


def catalog_for(name, depth, sends):
    """An endpoint is described by the graph that would be at its other end."""
    graph = holoscan.Graph("benchmark", default_clock=holoscan.RealtimeClock)
    binding, gpu = holoscan.execution.DeploymentBinding(), holoscan.execution.DeviceId(0)
    # The policy is compulsory, and does not apply to loans.
    policy = tensor.InterfaceTensorEmitPolicy.COPY_IF_NEEDED
    contract = tensor.TensorBoundaryContract(
        representation=tensor.TensorRepresentation(**KIND),
        bounds=BOUNDS,
        transfer=tensor.TensorTransferPolicy(foreign_emit_policy=policy),
    )

    def topic(make, **limits):
        settings = {"tensor": contract, "bounds": topics.EndpointBounds(**limits)}
        return make(f"holomq://{name}", holoscan.payload.TensorType, endpoint_name=name, **settings)

    if sends:
        limits = topics.PublisherEndpointBounds(max_loaned_samples=2)
        flow = topic(graph.import_topic, publisher=limits).output, graph.op(Sink, "far")["port"]
        binding.bind_imported_topic_device(endpoint_name=name, device=gpu)
    else:
        limits = topics.SubscriberEndpointBounds(queue_depth=depth, max_borrowed_samples=depth)
        flow = graph.op(Source, "far")["port"], topic(graph.export_topic, subscriber=limits).input
        binding.bind_tensor_output_device(operator_path="far", output_port="port", device=gpu)
    graph.add_flow(*flow, queue_depth=depth)
    plan = holoscan.compile(graph, holoscan.CompileOptions(deployment=binding))
    if not plan.ok:
        raise OSError(plan.summary())
    return plan.endpoint_catalog


def once_there_is_room(call, *arguments):
    deadline = time.monotonic() + 10
    while True:
        try:
            return call(*arguments)
        except NO_ROOM:
            if time.monotonic() > deadline:
                raise


class Holoscan:
    wrap = staticmethod(torch.from_dlpack)

    def __init__(self, job, sends, queue):
        name = Path(job.address).name
        self.polls = job.contender.waits == "polled"
        self.stream = torch.cuda.Stream()
        self.undo = contextlib.ExitStack()
        runtime = self.undo.enter_context(holoscan.channel.Runtime())
        catalog = catalog_for(name, 8 if job.fps else DEPTH, sends)
        self.endpoint = (runtime.publisher if sends else runtime.subscriber)(catalog, name)
        if sends:
            self.endpoint.wait_for_subscribers(20.0)

    def prepare(self):
        loan = once_there_is_room(self.endpoint.loan, SHAPE, "uint8")
        # Only a loan that has been opened for writing can be sent.
        with loan.write(stream=self.stream.cuda_stream):
            return loan

    def publish(self, loan):
        try:
            self.endpoint.emit(loan)
        except NO_ROOM:
            del loan
            once_there_is_room(lambda: self.endpoint.emit(self.prepare()))

    def end(self):
        once_there_is_room(self.endpoint.close)

    def items(self):
        with contextlib.suppress(errors.ClosedError):
            while not self.polls:
                yield self.endpoint.receive(20.0).data
            while True:
                if (sample := self.endpoint.try_receive()) is not None:
                    yield sample.data
                    del sample

    def close(self):
        torch.cuda.synchronize()
        del self.endpoint
        self.undo.close()
        gc.collect()
