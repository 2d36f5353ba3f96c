#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/result.h"
#include "formats/metadata.h"
#include "model/tensor_spec.h"

namespace plumb {

// Checked access to a model's keys: a GGUF file's under its architecture, or config.json's. Asking
// for a key marks it as read, so that the rest can be reported.
class Settings {
 public:
  // Both keep a reference to `faults`. In a config, `text_config` overrides the outer keys, and the
  // members of the rope's objects have names such as "rope_scaling.factor".
  Settings(const Metadata& metadata, std::string_view architecture, std::string file,
           Findings& faults);
  Settings(const Json& json, std::string file, Findings& faults);

  Dialect dialect() const { return dialect_; }
  const std::string& file() const { return file_; }

  // Gives the members of `defaults` to the keys that the file lacks.
  void assume(const Json& defaults);
  void erase(std::string_view key) { entries_.erase(std::string(key)); }
  void restate(std::string_view key, Json value);  // For the readers that come later.
  // Readers ask for `common`, and findings name `own`, which this family's files have in its place.
  void rename(std::string_view common, std::string_view own);

  Json get(std::string_view key) const;  // Null if absent.
  // Marks keys that have no effect, given those that were read.
  void skip(std::initializer_list<std::string_view> keys) const;
  std::vector<std::string> unread() const;
  std::string full_name(std::string_view key) const;  // As the file has it.

  // A key that is absent is a finding, unless there is a fallback.
  Result<uint64_t> count(std::string_view key, uint64_t limit,
                         std::optional<uint64_t> fallback = {}) const;         // At least 1.
  Result<uint64_t> count_or_zero(std::string_view key, uint64_t limit) const;  // 0 if absent.
  Result<bool> flag(std::string_view key, bool fallback) const;
  // A factor, which is `fallback` if it is absent or 0.
  Result<float> scale(std::string_view key, float fallback = 1) const;
  // A GGUF count that may differ from layer to layer. A longer list is cut.
  Result<std::vector<uint64_t>> counts(std::string_view key, uint64_t layers, uint64_t limit) const;
  Result<std::vector<bool>> flags(std::string_view key, uint64_t layers) const;  // Likewise.
  Result<double> real(std::string_view key, double least,
                      std::optional<double> fallback = {}) const;

  // For a key that later checks can do without: records any fault, and returns `stand_in` instead.
  template <class T>
  T noting(const Result<T>& value, std::type_identity_t<T> stand_in) const {
    if (value.ok()) return *value;
    faults_.push_back(value.finding());
    return stand_in;
  }
  void note(const Status& status) const {
    if (!status.ok()) faults_.push_back(status.finding());
  }

  // About the value of `key`.
  Finding bad(std::string_view key, std::string_view problem) const;
  Finding unsupported(std::string_view key, std::string_view feature) const;
  Evidence evidence(std::string_view key) const;

 private:
  struct Entry {
    Json value;
    mutable bool is_read = false;
  };

  void add_members(const std::string& group, bool are_assumed);
  Result<std::vector<Json>> by_layer(std::string_view key, uint64_t layers) const;

  Findings& faults_;
  Dialect dialect_;
  std::string file_;
  std::string prefix_;
  std::map<std::string, Entry, std::less<>> entries_;
  std::map<std::string, std::string, std::less<>> own_names_;
};

// A key that the two dialects spell differently.
struct DialectKey {
  std::string_view gguf;
  std::string_view hugging_face;

  std::string_view in(const Settings& settings) const {
    return settings.dialect() == Dialect::gguf ? gguf : hugging_face;
  }
};

// Sets GGUF keys under an architecture's name, in the types that other readers insist on.
class SettingsWriter {
 public:
  SettingsWriter(Metadata& metadata, std::string_view architecture)
      : metadata_(metadata), architecture_(architecture) {}

  void operator()(std::string_view key, Value value) const;
  template <class T>
  void operator()(std::string_view key, T value) const {
    using Stored = std::conditional_t<std::is_same_v<T, uint64_t>, uint32_t, T>;
    (*this)(key, Value::of(static_cast<Stored>(value)));
  }
  void flags(std::string_view key, const std::vector<bool>& by_layer) const;
  void counts(std::string_view key, const std::vector<uint64_t>& by_layer) const;  // One if alike.
  void erase(std::string_view key) const;
  size_t items_of(std::string_view key) const;  // 0 if it is not set.

 private:
  Metadata& metadata_;
  std::string_view architecture_;
};

// Item `index` of a value, for JSON output and findings.
Json item_to_json(const Value& value, size_t index);

}  // namespace plumb
