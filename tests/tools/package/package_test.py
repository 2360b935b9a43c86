"""Users' own CMake projects, built against the installed package."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).resolve().parents[3] / "examples" / "cuda_plugin"

USER_PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(attnparity 0.1 REQUIRED)
find_package(Catch2 3 REQUIRED)
add_executable(user user.cpp)
target_link_libraries(user PRIVATE attnparity::testing Catch2::Catch2WithMain)
"""

USER_TEST = """
#include <attnparity/catch2.hpp>
#include <catch2/catch_test_macros.hpp>
namespace ap = attnparity::api;
ap::Tensor column(const float (&values)[2]) { return {values, ap::DType::fp32, {1, 1, 2, 1}}; }
const float zeros[] = {0, 0}, v[] = {1, 3}, causal[] = {1, 2}, unmasked[] = {2, 2};
const ap::Attention call{column(zeros), column(zeros), column(v), "q_idx >= kv_idx"};
TEST_CASE("right") { CHECK_THAT(column(causal), ap::IsAttentionOf(call)); }
TEST_CASE("wrong") { CHECK_THAT(column(unmasked), ap::IsAttentionOf(call)); }
"""


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)


def cmake(*arguments):
    process = run("cmake", *arguments)
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.fixture(scope="module")
def build_project(attnparity_path):
    def build(source):
        cmake("-S", source, "-B", source / "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={attnparity_path.parents[1]}")
        cmake("--build", source / "build")
        return source / "build"

    return build


def test_the_example_kernel_passes_the_gate_and_fails_without_a_barrier(attnparity, build_project, tmp_path):
    source = shutil.copytree(EXAMPLE, tmp_path / "example")
    build = build_project(source)
    assert (build / "libmy_attention_cuda.so").exists() == bool(shutil.which("nvcc"))

    def gate(*flags):
        process = attnparity("gate", "--plugin", build / "libmy_attention_host.so", "--json", "-", *flags, timeout=600)
        return process.returncode, [result["verdict"] for result in json.loads(process.stdout)["results"]]

    code, verdicts = gate()
    assert code == 0 and verdicts.count("pass") >= 20

    kernel = (source / "kernel.cuh").read_text()
    barrier = "__syncthreads();  // Every thread is done with the tiles."
    assert barrier in kernel
    (source / "kernel.cuh").write_text(kernel.replace(barrier, ""))
    cmake("--build", build, "--target", "my_attention_host")
    code, verdicts = gate("--shard", "1/8")
    assert code == 1 and "fail" in verdicts


def test_the_matcher_works_in_a_cxx17_project_and_explains_a_failure(build_project, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(USER_PROJECT)
    (tmp_path / "user.cpp").write_text(USER_TEST)
    program = build_project(tmp_path) / "user"
    assert run(program, "right").returncode == 0
    wrong = run(program, "wrong")
    assert wrong.returncode != 0
    assert "Worst element [0,0,0,0]: got 2" in " ".join(wrong.stdout.split())
