// Weights past 2, 4 and 8 GiB, in sparse files that take a few megabytes of disk and of memory.

#include <filesystem>

#include "cluster/local_placement.h"
#include "conformance/scenarios/files/spelling.h"
#include "load/open_model.h"
#include "runtime/engine.h"

namespace plumb {
namespace {

constexpr uint64_t gib = uint64_t{1} << 30;

class LargeFiles : public FilesTest {
 protected:
  Model load(const std::string& name) const {
    Findings warnings;
    return must(must(open_model(folder.path(name)))->model(warnings));
  }

  static std::vector<float> logits_of(const Model& model) {
    Findings warnings;
    const TokenId ids[] = {1, 200, 1023};
    const Placement placement = must(choose_placement(model, {}, {std::size(ids)}, warnings));
    std::vector<float> all;
    must(must(Engine::create(model, placement))->evaluate_all(ids, 0, [&](uint64_t, auto logits) {
      all.insert(all.end(), logits.begin(), logits.end());
      return Status();
    }));
    return all;
  }
};

TEST_F(LargeFiles, GgufWeightsAcrossEachBoundary) {
  // The gaps leave a matrix lying across 2 GiB, and others just past 4 and 8.
  const GgufStyle style{.gaps = {{0, 2 * gib - 100000}, {10, 2 * gib}, {20, 4 * gib}}};
  write_sparse(folder.path("large"), spell_gguf(gguf("tiny.gguf"), style));
  EXPECT_GT(load("large").tensors.at({.role = Role::output}).offset, 8 * gib);
  EXPECT_EQ(logits_hash("large"), logits_hash("tiny.gguf"));

  const uint64_t size = std::filesystem::file_size(folder.path("large"));
  std::filesystem::resize_file(folder.path("large"), size - 4 * gib);
  EXPECT_EQ(refusal("inspect large", "truncated-file")["missing_bytes"].count(), 4 * gib);
}

// The oldest form has unused bytes before its output matrix, as many as its context asks for.
TEST_F(LargeFiles, DllamaOutputMatrixAfterAHole) {
  make_tiny_dllama();
  for (const uint64_t hole : {4 * gib, 8 * gib}) {
    const auto context = static_cast<int32_t>(hole / 32 / sizeof(float));
    write_sparse(folder.path("large"), spell_dllama(spell_ints({256, 768, 4, 8, 2, 1024, context}),
                                                    gguf("loose.gguf").tensors, hole));
    EXPECT_EQ(logits_hash("large"), logits_hash("tiny.gguf"));
  }
}

// Today's form has no holes, so a huge embedding pushes the layers out. Only the first tokens have
// weights, and the model is cut down to them before it is loaded.
TEST_F(LargeFiles, DllamaLayersAfterAHugeEmbedding) {
  make_tiny_dllama();
  for (const int32_t vocabulary : {1 << 22, 1 << 23}) {
    std::vector<StoredTensor> tensors = gguf("loose.gguf").tensors;
    tensors.front().sizes[1] = tensors.back().sizes[1] = vocabulary;
    Pieces pieces =
        spell_dllama(spell_ints({0x0A00ABCD, 80, 1, 0xABCD00, 2, 256,        3,  768,  4,  4,
                                 5,          8,  6, 2,        9, vocabulary, 10, 2048, 13, 2}),
                     tensors);
    const uint64_t size = pieces.rbegin()->first + uint64_t{256 / 32 * 18} * vocabulary;
    pieces[size - 1] = "x";
    write_sparse(folder.path("large"), pieces);

    Model model = load("large");
    EXPECT_EQ(model.tensors.at({.role = Role::query}).offset, 80 + (vocabulary >> 20) * gib);
    model.config.vocabulary = 1024;
    for (const Role role : {Role::embedding, Role::output})
      model.tensors.at({.role = role}).rows = 1024;
    EXPECT_TRUE(logits_of(model) == logits_of(load("tiny.gguf")));

    const Json needs = refusal("run large --tokens 1 --memory-limit 1G", "insufficient-memory");
    EXPECT_EQ(needs["weight_bytes"].count(), size - 80);
    std::filesystem::resize_file(folder.path("large"), size - 4 * gib);
    EXPECT_EQ(refusal("inspect large", "truncated-file")["missing_bytes"].count(), 4 * gib);
  }
}

TEST_F(LargeFiles, RowsOfATensorOfMoreThan2To33Elements) {
  constexpr uint64_t columns = 1024;
  constexpr uint64_t rows = (1 << 23) + 1;
  const TensorType& type = tensor_type(TypeId::q8_0);
  const uint64_t row_bytes = columns / 32 * 34;
  const GgufFile file{.tensors = {{"huge", "", &type, {columns, rows}, memory_source("", "")}}};
  const uint64_t marked[] = {1 << 21, 1 << 22, rows - 1};  // At elements 2^31, 2^32 and 2^33.
  for (const bool big_endian : {false, true}) {
    Pieces pieces = spell_gguf(file, {.big_endian = big_endian});
    const uint64_t start = pieces.rbegin()->first;
    for (const uint64_t row : marked) {
      std::string bytes(row_bytes, static_cast<char>(row >> 21));
      pieces[start + row * row_bytes] =
          bytes.replace(0, 2, raw<uint16_t>(big_endian ? 0x3C : 0x3C00));
    }
    write_sparse(folder.path("huge"), pieces);
    EXPECT_EQ(succeed("inspect huge")["parameters"].count(), columns * rows);
    const StoredTensor stored = gguf("huge").tensors.at(0);
    const Tensor tensor{"huge", &type, columns, rows, stored.source, stored.bytes.begin};
    for (const uint64_t row : marked) {
      const std::vector<float> values = must(tensor.read_floats({row - 1, row + 1}));
      EXPECT_EQ(values[0], 0);
      EXPECT_EQ(values[columns], row >> 21);
    }
  }
}

}  // namespace
}  // namespace plumb
