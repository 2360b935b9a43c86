"""A user's CMake project, written for release 0.1.0, builds against the installed package and passes."""

import subprocess
from pathlib import Path

PROJECT = f"""
cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(attnparity REQUIRED)
find_package(Catch2 3 REQUIRED)
foreach(name attnparity plugin simt simt_device)
  get_target_property(type attnparity::${{name}} TYPE)  # An error if the target is gone.
endforeach()
add_executable(user "{Path(__file__).with_name("user.cpp")}")
target_compile_options(user PRIVATE -O0)
target_link_libraries(user PRIVATE attnparity::testing Catch2::Catch2WithMain)
"""


def test_every_name_of_the_headers_works_in_cxx17(attnparity_path):
    Path("CMakeLists.txt").write_text(PROJECT)
    configure = ["cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={attnparity_path.parents[1]}"]
    for command in (configure, ["cmake", "--build", "build"], ["build/user"]):
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
