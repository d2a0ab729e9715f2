# SPDX-License-Identifier: LGPL-2.1-or-later
"""Who gets a stream, and whose producer is believed. Needs root."""

import os
import shutil
import sys
import textwrap

from sandbox import as_user
from support import PACKAGE_PATH, AppTest, cudaipc, wait_until

OWNER, OTHER, GROUP = 4001, 4002, 4000


class Users(AppTest):
    """They all have the same primary group."""

    def setUp(self):
        super().setUp()
        self.need_namespaces()
        self.directory.chmod(0o755)
        shutil.copytree(
            PACKAGE_PATH / "cudaipc",
            self.directory / "cudaipc",
            ignore=shutil.ignore_patterns("*.p"),
        )

    def place(self, name, mode):
        directory = self.directory / name
        directory.mkdir()
        os.chown(directory, OWNER, GROUP)
        directory.chmod(mode)
        return str(directory / "link")

    def run_as(self, uid, code):
        program = "import cudaipc, time\n" + textwrap.dedent(code)
        command = *as_user(f"{uid}:{GROUP}", None), sys.executable, "-c", program
        return self.spawn(*command, env={"PYTHONPATH": str(self.directory)})

    def camera(self, address, options=""):
        process = self.run_as(
            OWNER,
            f"""
            with cudaipc.Producer({address!r}, backend="host", {options}) as out:
                print("open", flush=True)
                while True:
                    out.publish_bytes(b"secret", "a/b")
                    time.sleep(0.01)
        """,
        )
        wait_until(lambda: self.text_of(process) or process.poll(), "the camera")

    def stage(self, source, sink, options=""):
        process = self.run_as(
            OWNER,
            f"""
            with cudaipc.Producer({sink!r}, backend="host", {options}) as out:
                for frame in cudaipc.Consumer({source!r}):
                    out.forward(frame)
                    print(out.stats.copied, flush=True)
        """,
        )
        wait_until(lambda: self.text_of(process) or process.poll(), "the stage")
        return process

    def read_as(self, uid, address, options=""):
        return self.output_of(
            self.run_as(
                uid,
                f"""
            try:
                frame = cudaipc.Consumer({address!r}, {options}).receive(20)
                print(frame.tobytes().decode(), end="")
            except cudaipc.Error as error:
                print(error)
        """,
            )
        )

    def test_the_group_gets_in_only_in_a_setgid_directory(self):
        plain, shared = self.place("plain", 0o755), self.place("shared", 0o2750)
        self.camera(plain)
        self.camera(shared)
        self.assertEqual(self.read_as(OWNER, plain), "secret")
        self.assertIn("no permission", self.read_as(OTHER, plain))
        self.assertEqual(self.read_as(OTHER, shared), "secret")

    def test_allowed_uids_is_all_that_it_takes_to_admit_a_user(self):
        address = self.place("plain", 0o755)
        self.camera(address, f"allowed_uids=[{OTHER}]")
        self.assertEqual(self.read_as(OTHER, address), "secret")
        self.assertIn("is not allowed", self.read_as(OTHER + 1, address))

    def test_a_stage_admits_nobody_more_unless_it_is_told_to_and_then_it_copies(self):
        private, shared = self.place("private", 0o755), self.place("shared", 0o2750)
        self.camera(private)
        self.stage(private, shared)
        self.assertIn("the producer before this stage", self.read_as(OTHER, shared))
        self.assertEqual(self.read_as(OWNER, shared), "secret")
        told = self.stage(private, shared + "2", "perms=0o660")
        self.assertEqual(self.read_as(OTHER, shared + "2"), "secret")
        wait_until(lambda: int(self.text_of(told).split()[-1]) > 0, "a copy")

    def test_a_private_directory_further_up_counts_for_a_stage_too(self):
        self.place("home", 0o700)
        hidden, shared = self.place("home/sockets", 0o2750), self.place("shared", 0o2750)
        self.camera(hidden)
        self.stage(hidden, shared)
        self.assertIn("the producer before this stage", self.read_as(OTHER, shared))

    def test_a_pipeline_that_makes_new_frames_admits_nobody_more_and_cannot_move_to_them(self):
        self.need_elements("videotestsrc", "compositor")
        private, shared = self.place("private", 0o755), self.place("shared", 0o2750)
        camera = "videotestsrc is-live=true ! video/x-raw,width=8,height=8"
        self.start(f"{camera} ! {self.sink(f'address={private}')}")
        source = self.src(f"address={private} timestamp-mode=original")
        for address in (shared, private + "2"):
            stage = self.start(
                f"{source} ! compositor ! {self.sink(f'address={address} sync=false')}"
            )
            wait_until(lambda stage=stage: stage.stats("sink")["frames"] > 0)
        self.assertIn("the producer before this stage", self.read_as(OTHER, shared))
        stage.ask(f"set sink address {shared}2")
        self.assertIn("more users could connect there", stage.expect("warning"))

    def test_a_stage_forwards_to_the_group_that_its_producer_admits(self):
        shared = self.place("shared", 0o2750)
        self.camera(shared)
        stage = self.stage(shared, shared + "2")
        self.assertEqual(self.read_as(OTHER, shared + "2"), "secret")
        self.assertEqual(set(self.text_of(stage).split()), {"0"})

    def test_at_an_address_that_anyone_could_take_another_users_producer_is_not_believed(self):
        for address in (self.place("tmp", 0o1777), f"@{self.directory}"):
            with self.subTest(address):
                self.camera(address, f"allowed_uids=[{OTHER}]")
                self.assertIn("any user could have taken", self.read_as(OTHER, address))
                self.assertEqual(self.read_as(OTHER, address, f"allowed_uids=[{OWNER}]"), "secret")

    def test_roots_producer_is_believed_there(self):
        address = self.place("tmp", 0o1777)
        with cudaipc.Producer(address, backend="host", allowed_uids=[OTHER], keep_last=True) as out:
            out.publish_copy(memoryview(b"root's").cast("B", (2, 3)), "GRAY8")
            self.assertEqual(self.read_as(OTHER, address), "root's")
