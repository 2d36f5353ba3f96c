#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/sizes.h"

namespace plumb {

// A compiled regular expression. Safe to use from several threads, with a Search each.
class Pattern {
 public:
  // Unless it is `known_linear`, its work is counted as it runs, which is slower.
  static Result<Pattern> compile(std::string_view source, bool known_linear);

  // Working memory, and the work still allowed, for any number of searches through one text.
  class Search {
   public:
    explicit Search(size_t text_bytes);
    ~Search();

   private:
    friend class Pattern;
    struct State;
    std::unique_ptr<State> state_;
  };

  // The first match at or after `from`. `text` has to be valid UTF-8.
  Result<std::optional<Range>> find(std::string_view text, size_t from, Search& search) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace plumb
