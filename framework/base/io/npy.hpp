#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "framework/base/io/mapped_file.hpp"
#include "framework/base/io/tensor_file.hpp"

namespace attnparity::inline base {

// The format: a magic string, two version bytes, the header's length (2 bytes in version 1, else 4), the header as
// a Python dictionary such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3)}, then the elements.

bool looks_like_npy(std::string_view bytes);

/// The dtype that NumPy spells as "<f4" or "f4", if we have it.
std::optional<DType> numpy_dtype(std::string_view descr);

struct NpyHeader {
  std::string descr;
  bool fortran_order;
  Dims shape;
};

/// The array whose elements are `data`. Throws InputError unless there are as many as the header says.
StoredTensor numpy_array(const NpyHeader& header, const FileBytes& data);

/// The pickle in a file of Python objects, such as a dictionary that was given to np.savez. Throws InputError.
std::optional<std::string_view> npy_pickle(const FileBytes& bytes);

/// Reads versions 1 to 3, in C or Fortran order and either byte order. Throws InputError with the cause.
StoredTensor parse_npy(const FileBytes& bytes);

}  // namespace attnparity::inline base
