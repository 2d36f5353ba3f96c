#pragma once

#include <cstdint>
#include <string>

#include "base/byte_source.h"
#include "base/json_text.h"
#include "base/result.h"

// What a file is, by its bytes. Its name only ever supports a guess.
namespace plumb {

enum class FileKind : uint8_t { gguf, safetensors, dllama_model, other };

// Enough of them to tell any format.
Result<std::string> first_bytes(const ByteSource& source);

bool starts_sentence_piece(std::string_view head);

Result<FileKind> sniff(const ByteSource& source);

// Says what the file is instead, if we can tell. The evidence has that as `kind`.
Finding not_a_model(const ByteSource& source);

// For a file that its parser refused: what it is instead, if that is plain, else `symptom`.
Finding lookalike_or(const ByteSource& source, Finding symptom);

// read_json() for a file that was downloaded with a model, and so may be something else.
Result<Json> read_model_json(const ByteSource& source, JsonKind kind = JsonKind::usual);

}  // namespace plumb
