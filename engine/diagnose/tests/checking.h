#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>

#include "conformance/scenarios/files/spelling.h"

namespace plumb {

class CheckTest : public FilesTest {
 protected:
  Json check(const std::string& model_and_flags) const {
    const Ending ending = plumb_json(words("check " + model_and_flags));
    Json document = ending.json();
    EXPECT_EQ(ending.status, document["ok"].boolean().value() ? 0 : 1) << ending.out;
    return document;
  }

  // "code code ...", in the order of the report.
  static std::string codes(const Json& document, std::string_view severity) {
    std::string all;
    for (const Json& finding : document["findings"].items()) {
      if (finding["severity"].text() != severity) continue;
      all += (all.empty() ? "" : " ") + text_of(finding["code"]);
    }
    return all;
  }

  static Json finding_in(const Json& document, std::string_view code) {
    for (const Json& finding : document["findings"].items()) {
      if (finding["code"].text() == code) return finding;
    }
    throw std::runtime_error("no " + std::string(code) + " in " + text_of(document));
  }

  // `facts` is "name=value name=value ...".
  static void expect_evidence(const Json& finding, std::string_view facts) {
    for (const std::string& fact : words(facts)) {
      const size_t equals = fact.find('=');
      EXPECT_EQ(text_of(finding["evidence"][fact.substr(0, equals)]), fact.substr(equals + 1))
          << text_of(finding);
    }
  }

  static StoredTensor& tensor_in(GgufFile& file, std::string_view name) {
    return *std::ranges::find(file.tensors, name, &StoredTensor::name);
  }

  // Tensors without a source are holes, and the file has its full length.
  void write(const std::string& name, GgufFile file, const GgufStyle& style = {}) const {
    for (StoredTensor& tensor : file.tensors) {
      if (tensor.source == nullptr) tensor.source = memory_source("hole", "");
    }
    const Pieces pieces = spell_gguf(file, style);
    write_sparse(folder.path(name), pieces);
    const StoredTensor& last = style.reversed ? file.tensors.front() : file.tensors.back();
    resize(name, pieces.rbegin()->first + stored_bytes(*last.type, last.sizes).value());
  }

  uint64_t size_of(const std::string& name) const {
    return std::filesystem::file_size(folder.path(name));
  }
  void resize(const std::string& name, uint64_t bytes) const {
    std::filesystem::resize_file(folder.path(name), bytes);
  }
};

inline StoredTensor hole(std::string name, const TensorType& type, std::vector<uint64_t> sizes) {
  return {std::move(name), std::string(type.name), &type, std::move(sizes)};
}

constexpr TensorType prism_as_42{42, "Q2_0", 128, 34};

}  // namespace plumb
