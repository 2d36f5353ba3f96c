#pragma once

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>

#include "base/integer_list.h"
#include "base/strings.h"
#include "cli/inputs.h"

namespace plumb {

// Declares flags by the kind of their values. Those are parsed here, since CLI11's own conversions
// take "-1" for a huge count and "010" for 8.
class FlagKinds {
 public:
  explicit FlagKinds(CLI::App& command) : command_(command) {}

  // `set` returns false for a value that is not `expected`.
  template <class Set>
  CLI::Option* value(const std::string& names, const std::string& type, const std::string& help,
                     const std::string& expected, const Set& set) {
    const auto parse = [=](const std::string& text) {
      if (set(text)) return;
      throw CLI::ValidationError(
          fmt::format("{} takes {}, not \"{}\"", names.substr(0, names.find(',')), expected, text));
    };
    return command_.add_option_function<std::string>(names, parse, help)->type_name(type);
  }

  template <class Text>
  CLI::Option* text(const std::string& names, const std::string& type, Text& target,
                    const std::string& help) {
    return value(names, type, help, "text", [&target](const std::string& given) {
      target = given;
      return true;
    });
  }

  CLI::Option* words(const std::string& name, std::vector<std::string>& target,
                     const std::string& help) {
    return command_.add_option(name, target, help)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }

  template <class Count>
  CLI::Option* count(const std::string& names, Count& target, uint64_t least, uint64_t most,
                     const std::string& help) {
    return value(names, "N", help, fmt::format("an integer from {} to {}", least, most),
                 [=, &target](const std::string& given) {
                   const auto number = parse_count(given);
                   target = number.value_or(0);
                   return number && *number >= least && *number <= most;
                 });
  }

  template <class Real>
  CLI::Option* real(const std::string& names, Real& target, double least, double most,
                    const std::string& help) {
    return value(names, "X", help, fmt::format("a number from {} to {}", least, most),
                 [=, &target](std::string_view given) {
                   double number = 0;
                   const auto [end, error] = std::from_chars(given.begin(), given.end(), number);
                   target = number;
                   return error == std::errc() && end == given.end() && number >= least &&
                          number <= most;
                 });
  }

  template <class Target, class Item>
  CLI::Option* choice(const std::string& names, Target& target,
                      const std::vector<std::pair<std::string, Item>>& items,
                      const std::string& help) {
    const std::string list = comma_list(items, [](const auto& item) { return item.first; });
    return value(names, "NAME", fmt::format("{} [{}]", help, list), "one of " + list,
                 [=, &target](const std::string& given) {
                   for (const auto& [name, item] : items) {
                     if (name != lower_case(given)) continue;
                     target = item;
                     return true;
                   }
                   return false;
                 });
  }

  CLI::Option* flag(const std::string& name, bool& target, const std::string& help) {
    return command_.add_flag(name, target, help);
  }

  // An empty name is usually an unset shell variable, and must not pass for no name.
  template <class Text>
  CLI::Option* address(const std::string& names, const std::string& type, Text& target,
                       const std::string& help) {
    return value(names, type, help, "a path or an address", [&target](const std::string& given) {
      target = given;
      return !given.empty();
    });
  }

  template <class Size>
  CLI::Option* size(const std::string& name, Size& target, const std::string& help) {
    return value(name, "SIZE", help, "a size such as 900M or 6G",
                 [&target](const std::string& given) {
                   const std::optional<uint64_t> bytes = parse_byte_size(given);
                   target = bytes.value_or(0);
                   return bytes.has_value();
                 });
  }

  // "1,2,4", if there may be `several`.
  void counts(const std::string& names, std::vector<uint64_t>& target, uint64_t least,
              uint64_t most, bool several, const std::string& help) {
    value(names, several ? "N,..." : "N", help,
          fmt::format("{} from {} to {}", several ? "integers" : "an integer", least, most),
          [=, &target](const std::string& given) {
            const auto list = parse_integers(given, names);
            if (!list.ok() || list->empty() || (list->size() > 1 && !several)) return false;
            target.assign(list->begin(), list->end());
            return std::ranges::min(target) >= least && std::ranges::max(target) <= most;
          });
  }

  // `parse` gives an optional for each item between commas.
  template <class Item, class Parse>
  void list(const std::string& name, const std::string& type, std::vector<Item>& target,
            const std::string& expected, const std::string& help, Parse parse) {
    value(name, type, help, expected, [=, &target](const std::string& given) {
      target.clear();
      for (const std::string& word : CLI::detail::split(given, ',')) {
        const std::optional<Item> item = parse(trimmed(word));
        if (!item) return false;
        target.push_back(*item);
      }
      return true;
    });
  }

  // Each time that the flag is given, `add` gets its value.
  template <class Add>
  void repeatable(const std::string& name, const std::string& type, const std::string& help,
                  const std::string& expected, const Add& add) {
    value(name, type, help, expected, add)->trigger_on_parse();
  }

 protected:
  CLI::App& command_;
};

}  // namespace plumb
