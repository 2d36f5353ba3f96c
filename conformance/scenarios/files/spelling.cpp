#include "conformance/scenarios/files/spelling.h"

#include "platform/file.h"

namespace plumb {

GgufFile FilesTest::gguf(const std::string& name) const {
  return must(read_gguf(must(open_file(folder.path(name)))));
}

std::string FilesTest::logits_hash(const std::string& model_and_flags) const {
  const Json result = succeed("logits --tokens 1,200,3,77,5 --out out.npy " + model_and_flags);
  return std::string(result["logits_hash"].text().value());
}

Json FilesTest::refusal(const std::string& line, std::string_view code) const {
  return plumb_json(words(line)).failure(code, code == "bad-usage" ? 2 : 1)["evidence"];
}

void FilesTest::make_tiny_dllama(const std::string& type) const {
  succeed("convert tiny.gguf --out tiny.m --type " + type);
  succeed("convert tiny.gguf --out loose.gguf --type " + type);
  succeed("convert tiny.gguf --out floats.gguf --type f32");
  GgufFile loose = gguf("loose.gguf");
  loose.tensors.at(0) = gguf("floats.gguf").tensors.at(0);
  folder.write("loose.gguf", joined(spell_gguf(loose)));
}

}  // namespace plumb
