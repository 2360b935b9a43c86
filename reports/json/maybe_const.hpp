#pragma once

#include <concepts>
#include <type_traits>

namespace attnparity::json_fields {

template <class T, class Struct>
concept MaybeConst = std::same_as<std::remove_const_t<T>, Struct>;

}  // namespace attnparity::json_fields
