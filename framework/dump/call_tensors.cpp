#include "framework/dump/call_tensors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "framework/core/error.hpp"
#include "framework/core/memory.hpp"

namespace attnparity {
namespace {

Tensor read_input(const LayerReader& reader, const std::string& name, const Layout& layout) {
  const NamedTensor input = reader.tensor(name).value();
  const int rank = input.value.rank();
  if (rank == 4) return layout.to_bhsd(input.value);
  if (reader.from_files() && rank == 3) return layout.to_bhsd(input.value.unsqueezed(layout.axes[0]));
  if (reader.from_files() && rank == 2) return input.value.unsqueezed(0).unsqueezed(0);
  throw InputError(fmt::format("{} must have 4 axes ({}){}, got shape {}", input.name, layout.name,
                               reader.from_files() ? ", or 3 without a batch" : "", format_dims(input.value.shape())));
}

/// The judge holds about 40 bytes for each element that it judges, and the reference about 32 for each element of
/// one head's K and V.
void require_room(const Shape& shape, bool with_gradients) {
  const double rows = static_cast<double>(shape.batch) * shape.q_heads * shape.q_len;
  const double head_elems = static_cast<double>(shape.kv_len) * (shape.head_dim + shape.value_dim);
  const double gradient_elems = rows * shape.head_dim + head_elems * shape.batch * shape.kv_heads;
  require_memory(fmt::format("judging an output of shape {} with {} keys", format_dims(shape.out_dims()), shape.kv_len),
                 40 * (rows * shape.value_dim + (with_gradients ? gradient_elems : 0)) + 32 * head_elems);
}

void require_float(const NamedTensor& tensor) {
  if (is_float(tensor.value.dtype())) return;
  throw InputError(
      fmt::format("{} must have a floating-point dtype, got {}", tensor.name, dtype_name(tensor.value.dtype())));
}

/// Adds a layer's results to its inputs.
class ResultReader {
 public:
  ResultReader(const LayerReader& reader, const CallSettings& settings, const Layout& layout, CallTensors& tensors)
      : reader_(reader),
        settings_(settings),
        layout_(layout),
        tensors_(tensors),
        shape_(attention_shape(tensors.q, tensors.k, tensors.v)) {}

  void read() {
    const std::vector<std::string> gradients = reader_.own_gradient_names();
    require_room(shape_, !gradients.empty());
    for (const std::string& suffix : reader_.layer().output_suffixes) tensors_.outputs.push_back(read_output(suffix));
    if (gradients.empty()) return;
    for (const std::string& name : gradients) require_owner(name);
    const auto dout = reader_.tensor("dout");
    if (!dout) {
      throw InputError(
          fmt::format("{} cannot be judged without dout, the gradient that was passed to backward: save that too, or "
                      "leave the gradients out",
                      gradients.front()));
    }
    tensors_.dout = like_output(*dout);
  }

 private:
  SavedOutput read_output(const std::string& suffix) {
    const NamedTensor out = reader_.own_tensor("out" + suffix).value();
    SavedOutput output{suffix.empty() ? "out" : suffix.substr(1), output_profile(settings_, reader_, suffix),
                       Outputs{like_output(out)}};
    if (output.backend.empty() || std::ranges::count(tensors_.outputs, output.backend, &SavedOutput::backend) > 0) {
      throw InputError(fmt::format("{} needs a backend name of its own, as in out.flash", out.name));
    }
    if (const auto lse = companion("lse", suffix)) output.outputs.lse = fit_lse(*lse);
    Gradients& gradients = output.outputs.gradients;
    if (const auto dq = companion("dq", suffix)) gradients.dq = like_input(*dq, tensors_.q);
    if (const auto dk = companion("dk", suffix)) gradients.dk = like_input(*dk, tensors_.k);
    if (const auto dv = companion("dv", suffix)) gradients.dv = like_input(*dv, tensors_.v);
    return output;
  }

  /// `lse.flash` for `out.flash`; a plain `lse` too, if that is the only output.
  std::optional<NamedTensor> companion(const std::string& word, const std::string& suffix) const {
    auto found = reader_.own_tensor(word + suffix);
    return found || reader_.layer().output_suffixes.size() > 1 ? found : reader_.own_tensor(word);
  }

  /// A gradient that was left out would look as if it had passed.
  void require_owner(const std::string& gradient) const {
    if (reader_.was_read(gradient) || tensors_.outputs.empty()) return;
    throw InputError(fmt::format(
        "{} belongs to no output: dq.NAME, dk.NAME and dv.NAME go with out.NAME, which may be saved twice", gradient));
  }

  Tensor like_output(const NamedTensor& tensor) {
    const Dims dims = shape_.out_dims();
    const Layout layout = settings_.out_layout.value_or(layout_);
    const std::optional<Tensor> view = view_in(layout, tensor, dims);
    if (view && layout != layout_) add_layout(tensor, layout);
    if (settings_.out_layout && !view) reject(tensor, dims, layout);
    if (!view) return in_another_layout(tensor, dims);
    if (const auto rivals = fitting_layouts(tensor, dims, layout); !settings_.out_layout && !rivals.empty()) {
      add_doubt(
          fmt::format("the output's shape {0} fits both {1} and {2}, and it was read as {1}; if that is wrong, "
                      "give --out-layout {2}",
                      format_dims(tensor.value.shape()), layout.name, rivals.front().name));
    }
    return *view;
  }

  Tensor like_input(const NamedTensor& gradient, const Tensor& input) {
    for (const Layout& layout : {layout_, settings_.out_layout.value_or(layout_)}) {
      if (const auto view = view_in(layout, gradient, input.shape())) return *view;
    }
    return in_another_layout(gradient, input.shape());
  }

  /// Most kernels return (batch, heads, Lq) whatever their inputs' layout, so that reading comes first.
  Tensor fit_lse(const NamedTensor& lse) const {
    const Dims dims = shape_.lse_dims();
    for (const Tensor& column : {lse.value.unsqueezed(lse.value.rank()), lse.value}) {
      for (const Layout& layout : {layouts.front(), settings_.out_layout.value_or(layout_), layout_}) {
        const auto view = view_in(layout, {lse.name, column}, {dims[0], dims[1], dims[2], 1});
        if (view) return view->reshaped(dims);
      }
    }
    throw InputError(fmt::format("{} must have the shape (batch, heads, Lq) = {}, got {}", lse.name, format_dims(dims),
                                 format_dims(lse.value.shape())));
  }

  Tensor in_another_layout(const NamedTensor& tensor, const Dims& dims) {
    const std::vector<Layout> fitting = fitting_layouts(tensor, dims, std::nullopt);
    if (fitting.empty()) reject(tensor, dims, layout_);
    if (fitting.size() > 1) {
      throw InputError(
          fmt::format("the shape {0} of {1} fits both {2} and {3}: give --out-layout {2} or --out-layout {3}",
                      format_dims(tensor.value.shape()), tensor.name, fitting[0].name, fitting[1].name));
    }
    add_layout(tensor, fitting.front());
    return view_in(fitting.front(), tensor, dims).value();
  }

  /// One for each order of a file's elements that the shape allows, but for that of `known`.
  std::vector<Layout> fitting_layouts(const NamedTensor& tensor, const Dims& dims, std::optional<Layout> known) const {
    std::vector<Layout> fitting;
    for (const Layout& layout : layouts) {
      const auto repeats = [&](const Layout& other) { return layout.orders_alike(other, dims); };
      if (!reader_.from_files() || (known && repeats(*known)) || std::ranges::any_of(fitting, repeats)) continue;
      if (layout.can_store(dims, tensor.value.shape())) fitting.push_back(layout);
    }
    return fitting;
  }

  std::optional<Tensor> view_in(const Layout& layout, const NamedTensor& tensor, const Dims& dims) const {
    require_float(tensor);
    if (tensor.value.shape() == layout.stored_dims(dims)) return layout.to_bhsd(tensor.value);
    if (!reader_.from_files() || !layout.can_store(dims, tensor.value.shape())) return std::nullopt;
    return layout.to_bhsd(tensor.value.reshaped(layout.stored_dims(dims)));
  }

  [[noreturn]] static void reject(const NamedTensor& tensor, const Dims& dims, const Layout& layout) {
    throw InputError(fmt::format("{} must have the shape {} that the inputs give it as {}, got {}", tensor.name,
                                 format_dims(layout.stored_dims(dims)), layout.name,
                                 format_dims(tensor.value.shape())));
  }

  void add_layout(const NamedTensor& tensor, const Layout& layout) {
    const bool own = tensor.name.starts_with(reader_.layer().prefix);
    tensors_.layouts +=
        fmt::format(", {} in {}", tensor.name.substr(own ? reader_.layer().prefix.size() : 0), layout.name);
  }

  void add_doubt(std::string doubt) {
    if (std::ranges::count(tensors_.doubts, doubt) == 0) tensors_.doubts.push_back(std::move(doubt));
  }

  const LayerReader& reader_;
  const CallSettings& settings_;
  Layout layout_;
  CallTensors& tensors_;
  Shape shape_;
};

}  // namespace

CallTensors read_call_tensors(const LayerReader& reader, const CallSettings& settings, const Layout& layout) {
  CallTensors tensors{read_input(reader, "q", layout), read_input(reader, "k", layout),
                      read_input(reader, "v", layout)};
  tensors.layouts = fmt::format("{}{}", layout.name, reader.tensor("q")->value.rank() < 4 ? " with no batch axis" : "");
  ResultReader(reader, settings, layout, tensors).read();
  return tensors;
}

}  // namespace attnparity
