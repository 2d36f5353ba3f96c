#pragma once

#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "base/finding.h"

namespace plumb {

// Success, or the finding that stopped the work. `return {};` is success.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(Finding finding) : finding_(std::make_shared<const Finding>(std::move(finding))) {}

  bool ok() const { return finding_ == nullptr; }
  const Finding& finding() const { return *finding_; }

  const Status& status() const { return *this; }
  void take() const {}

 private:
  std::shared_ptr<const Finding> finding_;
};

// A value, or the finding that explains why there is none.
template <class T>
class [[nodiscard]] Result {
 public:
  template <class From = T>
    requires(std::is_convertible_v<From, T> && !std::is_same_v<std::decay_t<From>, Status>)
  Result(From&& value) : value_(std::in_place, std::forward<From>(value)) {}
  Result(Finding finding) : status_(std::move(finding)) {}
  Result(Status failed) : status_(std::move(failed)) {}

  bool ok() const { return status_.ok(); }
  const Finding& finding() const { return status_.finding(); }
  const Status& status() const { return status_; }

  T& operator*() { return value_.value(); }
  const T& operator*() const { return value_.value(); }
  T* operator->() { return &value_.value(); }
  const T* operator->() const { return &value_.value(); }
  T take() { return std::move(value_.value()); }

 private:
  std::optional<T> value_;
  Status status_;
};

// Several independent faults: the first error stops the work, and all the rest go to `others`.
Status first_error(Findings found, Findings& others);
Status first_error(const Findings& found);

}  // namespace plumb

// The value of a Result, or an early return of its finding. Works on a Status too. Keep it out of
// braced initializers, where g++ 12 leaks the members built before the return.
#define TRY(...) TRY_NUMBERED(__COUNTER__, __VA_ARGS__)
#define TRY_NUMBERED(number, ...) TRY_AS(number, __VA_ARGS__)
#define TRY_AS(number, ...)                                   \
  __extension__({                                             \
    auto&& tried_##number = (__VA_ARGS__);                    \
    if (!tried_##number.ok()) return tried_##number.status(); \
    tried_##number.take();                                    \
  })
