#pragma once

#include <string>
#include <string_view>

#include "base/byte_source.h"
#include "base/json.h"
#include "base/result.h"

namespace plumb {

// A value in one of a tokenizer's JSON files, which knows where it is for the sake of findings.
class JsonField {
 public:
  JsonField(const Json& root, std::string_view file) : value_(&root), file_(file) {}

  const Json& operator*() const { return *value_; }
  const Json* operator->() const { return value_; }
  JsonField operator[](std::string_view key) const;
  JsonField item(size_t index) const;    // Of an array that has it.
  JsonField member(size_t index) const;  // Of an object that has it.

  Result<bool> flag(bool if_absent) const;
  Result<std::string_view> text() const;
  Result<size_t> length() const;  // Of an array.

  Evidence evidence() const;
  Finding expected(std::string_view what) const;
  Finding unsupported(std::string message) const;

 private:
  JsonField child(const Json& value, std::string_view step) const;

  const Json* value_;
  std::string_view file_;
  std::string path_;
};

struct JsonFile {
  std::string name;
  Json value;  // Null if there is no such file.

  JsonField root() const { return {value, name}; }
};

// Fails if the file is there, but holds no object.
Result<JsonFile> read_if_present(const Folder& folder, std::string_view file);

}  // namespace plumb
