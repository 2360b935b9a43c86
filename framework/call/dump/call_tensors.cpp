#include "framework/call/dump/call_tensors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/core/memory.hpp"

namespace attnparity::inline call {
namespace {

/// The size of a head in the last axis of q, k or v, where that holds them all.
Index merged_dim(const LayerReader& reader, const std::string& name, Index q_heads) {
  const auto width = [&](const char* input) {
    const NamedTensor tensor = reader.tensor(input).value();
    if ((tensor.value.rank() == 2 || tensor.value.rank() == 3) && tensor.value.numel() > 0)
      return tensor.value.shape().back();
    throw InputError(fmt::format("with --heads, {} must have 2 or 3 axes, the last of heads x dim, got shape {}",
                                 tensor.name, format_dims(tensor.value.shape())));
  };
  const auto quotient = [&](const char* input, Index divisor) {
    if (divisor > 0 && width(input) % divisor == 0) return width(input) / divisor;
    throw InputError(fmt::format("--heads {} does not fit the last axes of q, k and v: {}, {} and {}", q_heads,
                                 width("q"), width("k"), width("v")));
  };
  const Index head_dim = quotient("q", q_heads);
  const Index value_dim = quotient("v", quotient("k", head_dim));
  return name == "v" ? value_dim : head_dim;
}

Tensor read_input(const LayerReader& reader, const std::string& name, const Layout& layout,
                  const CallSettings& settings) {
  Tensor input = with_batch_of_q(reader, reader.tensor(name).value(), 3).value;
  if (settings.heads) {
    const Index dim = merged_dim(reader, name, *settings.heads);
    if (layout.axes[1] != 2)
      throw InputError(fmt::format("--heads needs the layout bshd or sbhd, got {}", layout.name));
    Dims dims = input.shape();
    dims.back() /= dim;
    dims.push_back(dim);
    input = input.reshaped(dims);
  }
  if (input.rank() == 4) return layout.to_bhsd(input);
  if (input.rank() == 3) return layout.to_bhsd(input.unsqueezed(layout.axes[0]));
  if (input.rank() == 2) return input.unsqueezed(0).unsqueezed(0);
  throw InputError(fmt::format("{} must have 4 axes ({}), or 3 without a batch, got shape {}",
                               reader.tensor(name)->name, layout.name, format_dims(input.shape())));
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
    const bool has_backward = !gradients.empty() || (settings_.computes_gradients && reader_.tensor("dout"));
    require_room(shape_, has_backward);
    for (const std::string& suffix : reader_.layer().output_suffixes) tensors_.outputs.push_back(read_output(suffix));
    if (!has_backward) return;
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
    for (const auto& [which, role, tensor, input] : gradient_tensors) {
      const auto saved = companion(TensorId(role).name(), suffix);
      const std::array inputs{tensors_.q, tensors_.k, tensors_.v};
      if (saved) output.outputs.gradients.*tensor = like_input(*saved, inputs[static_cast<std::size_t>(which)]);
    }
    return output;
  }

  /// `lse.flash` for `out.flash`; a plain `lse` too, if that is the only output.
  std::optional<NamedTensor> companion(const std::string& word, const std::string& suffix) const {
    auto found = reader_.own_tensor(word + suffix);
    return found || reader_.layer().output_suffixes.size() > 1 ? found : reader_.own_tensor(word);
  }

  /// A gradient that was left out would look as if it had passed.
  void require_owner(const std::string& gradient) const {
    if (reader_.used().tensors.contains(gradient) || tensors_.outputs.empty()) return;
    throw InputError(fmt::format(
        "{} belongs to no output: dq.NAME, dk.NAME and dv.NAME go with out.NAME, which may be saved twice", gradient));
  }

  Tensor like_output(const NamedTensor& stored) {
    const NamedTensor tensor = with_batch_of_q(reader_, stored, 3);
    const Dims dims = shape_.out_dims();
    const Layout layout = settings_.out_layout.value_or(layout_);
    const std::optional<Tensor> view = view_in(layout, tensor, dims);
    if (view && layout != layout_) add_layout(tensor, layout);
    if (settings_.out_layout && !view) reject(tensor, dims, layout);
    if (!view) return in_another_layout(tensor, dims);
    if (const auto rivals = fitting_layouts(tensor, dims, layout); !settings_.out_layout && !rivals.empty()) {
      add_doubt(tensor, layout, rivals);
    }
    return *view;
  }

  Tensor like_input(const NamedTensor& stored, const Tensor& input) {
    const NamedTensor gradient = with_batch_of_q(reader_, stored, 3);
    for (const Layout& layout : {layout_, settings_.out_layout.value_or(layout_)}) {
      if (const auto view = view_in(layout, gradient, input.shape())) return *view;
    }
    return in_another_layout(gradient, input.shape());
  }

  /// Most kernels return (batch, heads, Lq) whatever their inputs' layout, so that reading comes first.
  Tensor fit_lse(const NamedTensor& stored) const {
    const bool keeps_dim = stored.value.rank() == reader_.tensor("q")->value.rank();
    const NamedTensor lse = with_batch_of_q(reader_, stored, keeps_dim ? 3 : 2);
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
      if ((known && repeats(*known)) || std::ranges::any_of(fitting, repeats)) continue;
      if (layout.can_store(dims, tensor.value.shape())) fitting.push_back(layout);
    }
    return fitting;
  }

  std::optional<Tensor> view_in(const Layout& layout, const NamedTensor& tensor, const Dims& dims) const {
    require_float(tensor);
    if (tensor.value.shape() == layout.stored_dims(dims)) return layout.to_bhsd(tensor.value);
    if (!layout.can_store(dims, tensor.value.shape())) return std::nullopt;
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

  void add_doubt(const NamedTensor& tensor, const Layout& layout, const std::vector<Layout>& rivals) {
    if (!tensors_.doubts.choices.empty()) return;
    tensors_.doubts.notes.push_back(
        fmt::format("the output's shape {0} fits both {1} and {2}, and it was read as {1}; if that is wrong, "
                    "give --out-layout {2}",
                    format_dims(tensor.value.shape()), layout.name, rivals.front().name));
    Choice& choice = tensors_.doubts.choices.emplace_back(fmt::format("--out-layout {}", layout.name));
    for (const Layout& rival : rivals) {
      choice.others.push_back({fmt::format("--out-layout {}", rival.name),
                               [rival](CallSettings& settings) { settings.out_layout = rival; }});
    }
  }

  const LayerReader& reader_;
  const CallSettings& settings_;
  Layout layout_;
  CallTensors& tensors_;
  Shape shape_;
};

}  // namespace

NamedTensor with_batch_of_q(const LayerReader& reader, NamedTensor tensor, int inner_rank) {
  const Dims q_dims = reader.tensor("q")->value.shape();
  if (q_dims.size() <= 4) return tensor;
  return {tensor.name, with_one_batch_axis(tensor.name, tensor.value, {q_dims.begin(), q_dims.end() - 3}, inner_rank)};
}

CallTensors read_call_tensors(const LayerReader& reader, const CallSettings& settings, const Layout& layout) {
  CallTensors tensors{read_input(reader, "q", layout, settings), read_input(reader, "k", layout, settings),
                      read_input(reader, "v", layout, settings)};
  const int rank = reader.tensor("q")->value.rank() + (settings.heads ? 1 : 0);
  tensors.layouts = fmt::format("{}{}", layout.name, rank < 4 ? " with no batch axis" : "");
  ResultReader(reader, settings, layout, tensors).read();
  return tensors;
}

}  // namespace attnparity::inline call
