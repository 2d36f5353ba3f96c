#pragma once

#include <cstdint>
#include <string>

#include "base/byte_source.h"
#include "base/result.h"

// What a file is, by its first bytes and never by its name.
namespace plumb {

enum class FileKind : uint8_t { gguf, safetensors, dllama_model, other };

// Enough of them to tell any format.
Result<std::string> first_bytes(const ByteSource& source);

Result<FileKind> sniff(const ByteSource& source);

// Says what the file is instead, if we can tell.
Finding not_a_model(const ByteSource& source);

}  // namespace plumb
