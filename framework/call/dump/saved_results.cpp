#include "framework/call/dump/saved_results.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numbers>

#include "framework/base/core/error.hpp"
#include "framework/base/core/memory.hpp"
#include "framework/base/tensor/values.hpp"
#include "framework/call/dump/libraries.hpp"

namespace attnparity::inline call {
namespace {

/// The judge holds about 40 bytes for each element that it judges, and the reference about 32 for each element of
/// one head's K and V.
void require_room(const Shape& shape, bool with_gradients) {
  double rows = 0;
  double keys = 0;
  for (Index b = 0; b < shape.batch; ++b) {
    rows += static_cast<double>(shape.queries(b)) * shape.q_heads;
    keys += static_cast<double>(shape.keys(b)) * shape.kv_heads;
  }
  const double head_elems = static_cast<double>(shape.kv_len) * (shape.head_dim + shape.value_dim);
  const double gradient_elems = rows * shape.head_dim + keys * (shape.head_dim + shape.value_dim);
  require_memory(fmt::format("judging an output of shape {} with {} keys", format_dims(shape.out_dims()), shape.kv_len),
                 40 * (rows * shape.value_dim + (with_gradients ? gradient_elems : 0)) + 32 * head_elems);
}

void require_float(const NamedTensor& tensor) {
  if (is_float(tensor.value.dtype())) return;
  throw InputError(
      fmt::format("{} must have a floating-point dtype, got {}", tensor.name, dtype_name(tensor.value.dtype())));
}

class ResultReader {
 public:
  ResultReader(const LayerReader& reader, const CallSettings& settings, const std::vector<SavedInput>& inputs,
               CallTensors& tensors)
      : reader_(reader), settings_(settings), inputs_(inputs), layout_(inputs[0].layout), tensors_(tensors) {}

  void read() {
    const std::vector<std::string> gradients = reader_.own_gradient_names();
    const bool has_backward = !gradients.empty() || (settings_.computes_gradients && reader_.tensor("dout"));
    require_room(tensors_.call.shape, has_backward);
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
    SavedOutput output{suffix.empty() ? "out" : suffix.substr(1), {}, Outputs{like_output(out)}};
    if (output.backend.empty() || std::ranges::count(tensors_.outputs, output.backend, &SavedOutput::backend) > 0) {
      throw InputError(fmt::format("{} needs a backend name of its own, as in out.flash", out.name));
    }
    if (const auto lse = is_lse_shifted(suffix) ? std::nullopt : companion("lse", suffix))
      output.outputs.lse = in_base_e(*lse, fit_lse(*lse));
    for (const auto& [which, role, tensor, input] : gradient_tensors) {
      const auto saved = companion(TensorId(role).name(), suffix);
      if (saved) output.outputs.gradients.*tensor = like_input(*saved, inputs_[static_cast<std::size_t>(which)]);
    }
    return output;
  }

  /// FlashAttention's causal ALiBi adds a constant to each row, which only the LSE shows.
  bool is_lse_shifted(const std::string& suffix) const {
    const Window window = settings_.window.value_or(Window{});
    const bool is_causal = settings_.causal || (window.left == -1 && window.right == 0);
    const std::string name = reader_.layer().prefix + "lse";
    return is_causal && reader_.holds("alibi_slopes") && library_of(reader_) == Library::flash_attn &&
           !reader_.dump().chosen.contains(name) && !reader_.dump().chosen.contains(name + suffix);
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
    Dims dims = inputs_[0].view.shape();
    dims.back() = tensors_.call.shape.value_dim;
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

  Tensor like_input(const NamedTensor& stored, const SavedInput& input) {
    const NamedTensor gradient = with_batch_of_q(reader_, stored, 3);
    for (const Layout& layout : {input.layout, settings_.out_layout.value_or(input.layout)}) {
      if (const auto view = view_in(layout, gradient, input.view.shape())) return *view;
    }
    return in_another_layout(gradient, input.view.shape());
  }

  /// Most kernels return (batch, heads, Lq) whatever their inputs' layout, so that reading comes first.
  Tensor fit_lse(const NamedTensor& stored) const {
    const bool keeps_dim = stored.value.rank() == reader_.tensor("q")->value.rank();
    const NamedTensor lse = with_batch_of_q(reader_, stored, keeps_dim ? 3 : 2);
    const Dims dims(inputs_[0].view.shape().begin(), inputs_[0].view.shape().end() - 1);
    const Layout& first = library_of(reader_) == Library::flashinfer ? layout_ : layouts.front();
    for (const Tensor& column : {lse.value.unsqueezed(lse.value.rank()), lse.value}) {
      for (const Layout& layout : {first, settings_.out_layout.value_or(layout_), layout_}) {
        const auto view = view_in(layout, {lse.name, column}, {dims[0], dims[1], dims[2], 1});
        if (view) return view->reshaped(dims);
      }
    }
    throw InputError(fmt::format("{} must have the shape (batch, heads, Lq) = {}, got {}", lse.name, format_dims(dims),
                                 format_dims(lse.value.shape())));
  }

  Tensor in_base_e(const NamedTensor& saved, const Tensor& lse) const {
    if (library_of(reader_) != Library::flashinfer || reader_.dump().chosen.contains(saved.name)) return lse;
    const std::string own = saved.name.substr(reader_.layer().prefix.size());
    tensors_.doubts.notes.push_back(
        fmt::format("{0} was read in base 2, as FlashInfer gives it; if it is a natural log, give --name {0}={1}", own,
                    reader_.name_in_any_layer(saved.name)));
    return with_each_value(lse, lse.dtype(), [](double x) { return x * std::numbers::ln2; });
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
  const std::vector<SavedInput>& inputs_;
  Layout layout_;
  CallTensors& tensors_;
};

}  // namespace

void read_results(const LayerReader& reader, const CallSettings& settings, const std::vector<SavedInput>& inputs,
                  CallTensors& tensors) {
  ResultReader(reader, settings, inputs, tensors).read();
}

}  // namespace attnparity::inline call
