#pragma once

#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/base/core/names.hpp"
#include "framework/base/tensor/tensor.hpp"

namespace attnparity {

/// One JSON object of a user's file, with the overrides applied, read key by key. A key that is absent or null gives
/// nothing. A bad value throws InputError, naming the key and the file or override that it came from.
class Settings {
 public:
  /// Allows comments and a byte-order mark. Each override is "KEY=VALUE".
  static Settings parse(std::string_view json_text, const std::vector<std::string>& overrides,
                        const std::string& source);

  std::optional<bool> flag(const std::string& key);
  std::optional<Index> integer(const std::string& key, Index least, Index most);
  std::optional<double> number(const std::string& key, double least, double most);
  /// A number from 0 to `most`; true is 1 and false is 0.
  std::optional<double> amount(const std::string& key, double most);
  std::optional<std::string> text(const std::string& key);
  /// A list of strings, or one string with commas.
  std::optional<std::vector<std::string>> names(const std::string& key);
  /// A number or nested lists of them: boolean if all are true or false, i64 if all are whole, else fp64.
  std::optional<Tensor> tensor(const std::string& key);

  /// An object of such tensors, by name.
  std::map<std::string, Tensor> tensors(const std::string& key);

  template <class T>
  std::optional<T> choice(const std::string& key, const std::map<std::string, T>& options) {
    const std::optional<std::string> name = text(key);
    if (!name) return std::nullopt;
    std::vector<std::string> known;
    for (const auto& [option, value] : options) {
      if (option == *name) return value;
      known.push_back(option);
    }
    fail(key, unknown_name_message(path_of(key), *name, known));
  }

  /// The object at `key`, empty if absent. A string there stands for an object that has it under `shorthand`.
  Settings group(const std::string& key);
  static inline const std::string shorthand;

  /// The objects of the list at `key`; none if it is absent.
  std::vector<Settings> objects(const std::string& key);

  /// Throws if there is a "format", and it is another.
  void require_format(std::string_view format);

  const nlohmann::json& json() const { return *object_; }
  std::vector<std::string> keys() const;
  bool has(const std::string& key) const;
  bool is_overridden(const std::string& key) const;
  /// Throws if the object has a key that nothing has asked for.
  void reject_unknown_keys() const;
  /// Throws InputError: the file or override that `key` came from, then `message`.
  [[noreturn]] void fail(const std::string& key, std::string_view message) const;

 private:
  struct Origins;

  Settings(std::shared_ptr<const nlohmann::json> object, std::shared_ptr<const Origins> origins, std::string path);
  /// Records that `key` is known.
  const nlohmann::json* find(const std::string& key);
  void require(bool holds, const std::string& key, std::string_view rule) const;
  const std::string* override_of(const std::string& key) const;
  std::string path_of(const std::string& key) const;

  std::shared_ptr<const nlohmann::json> object_;
  std::shared_ptr<const Origins> origins_;
  std::string path_;  ///< Dotted; empty at the top.
  std::vector<std::string> known_keys_;
};

}  // namespace attnparity
