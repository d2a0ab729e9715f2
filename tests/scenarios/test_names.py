# SPDX-License-Identifier: LGPL-2.1-or-later
"""Whose elements a pipeline gets, and that nvcodec's pipelines run on ours."""

from harness import BUILD, CUDA_MEMORY, Scenario, only_on


class Names(Scenario):
    """A rival plugin claims our names when it loads, as nvcodec does."""

    def owner_in(self, pipeline, tracers=""):
        env = {
            "GST_PLUGIN_PATH": f"{BUILD / 'gst'}:{BUILD / 'tests/support'}",
            "GST_REGISTRY": str(BUILD / "tests/registry-rival.bin"),
            "GST_TRACERS": tracers,
            "LC_ALL": "C",
        }
        process = self.launch(pipeline.replace("ADDRESS", f"address={self.address}"), env=env)
        output = process.communicate(timeout=60)[0]
        if 'no property "address"' in output:
            return "rival"
        return "ours" if process.returncode == 0 else output

    @only_on("host")
    def test_the_tracer_and_the_pool_names_get_our_elements(self):
        start = "rivalupload fakesrc num-buffers=1 !"
        self.assertEqual(self.owner_in(f"{start} cudaipcsink ADDRESS"), "rival")
        self.assertEqual(
            self.owner_in(f"{start} cudaipcsink ADDRESS min-clients=0", "cudaipc"), "ours"
        )
        self.assertEqual(self.owner_in(f"{start} cudapoolsink ADDRESS min-clients=0"), "ours")

    @only_on("host")
    def test_once_loaded_the_plugin_holds_the_names(self):
        producer = "fakesrc num-buffers=1 ! cudapoolsink min-clients=1 async=false ADDRESS"
        consumer = "cudaipcsrc lossless=true ADDRESS ! fakesink"
        self.assertEqual(self.owner_in(f"{producer} rivalupload {consumer}"), "ours")


class Nvcodec(Scenario):
    @only_on("cuda")
    def test_nvcodecs_documented_pipelines_run_unchanged(self):
        if not CUDA_MEMORY:
            self.skipTest("built without gstreamer-cuda")
        self.need_elements("cudaupload")
        for sink, source in (("", ""), ("ipc-mode=mmap", "io-mode=copy buffer-size=2")):
            where = f"address={self.address}{len(sink)} cuda-device-id=0"
            self.launch(f"videotestsrc ! cudaupload ! cudaipcsink {where} {sink}")
            tail = "queue ! cudadownload ! videoconvert ! queue ! fakevideosink"
            output = self.output_of(
                self.launch(f"-v cudaipcsrc {where} {source} num-buffers=20 ! {tail}")
            )
            self.assertRegex(output, r"GstCUDAIpcSrc:cudaipcsrc0.*memory:CUDAMemory")

    @only_on("cuda")
    def test_a_source_that_reaches_the_real_nvcodec_sink_says_so(self):
        self.need_elements("cudaupload")
        theirs = {"GST_TRACERS": ""}
        self.launch(f"videotestsrc ! cudaupload ! cudaipcsink address={self.address}", env=theirs)
        self.assertIn("nvcodec's cudaipcsink", self.consumer().take_error())
