#include "conformance/scenarios/faults/models.h"

#include <filesystem>

#include "conformance/test_support/expect.h"
#include "load/convert.h"
#include "load/synth.h"

namespace plumb {

Model smallest_model(uint64_t width, uint64_t experts) {
  NamedShape named{"smallest", "llama", {width, 32, 1, 2, 1, 16, 260, 64, 1e-5F}, true};
  if (experts != 0) named.keys.experts = {experts, 2};
  return synthetic_model(named, 1);
}

std::string ModelTest::gguf_model(const Model& model) const {
  const Vocabulary vocabulary = synthetic_vocabulary(model.config.vocabulary);
  const Conversion conversion{.type = &tensor_type(TypeId::q8_0), .path = folder.path("in.gguf")};
  Findings ignored;
  must(convert_to_gguf(model, must(describe_for_gguf(model, &vocabulary, ignored)), conversion,
                       ignore_progress, ignored));
  return conversion.path;
}

std::string ModelTest::dllama_model() const {
  const Model model = smallest_model();
  const Vocabulary vocabulary = synthetic_vocabulary(model.config.vocabulary);
  const Conversion conversion{.type = &tensor_type(TypeId::q4_0), .path = folder.path("in.m")};
  Findings ignored;
  must(convert_to_dllama(model, &vocabulary, conversion, ignore_progress, ignored));
  return conversion.path;
}

std::string ModelTest::hugging_face_model() const {
  std::filesystem::copy(PLUMB_FIXTURES "/models/mistral-bf16", folder.path("in"));
  folder.write("in/tokenizer.json", R"({
    "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]},
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "decoder": {"type": "ByteLevel"}})");
  folder.write("in/tokenizer_config.json",
               R"({"bos_token": "b", "chat_template": "{{ messages[0].content }}"})");
  return folder.path("in");
}

std::string ModelTest::damaged_model() const {
  const std::string bytes = file_bytes(gguf_model());
  return folder.write("in.gguf", bytes.substr(0, bytes.size() - 1000) + bytes);
}

}  // namespace plumb
