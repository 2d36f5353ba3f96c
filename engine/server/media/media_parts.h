#pragma once

#include "server/media/media_encoder.h"

// The images and clips in a chat request. They come as inline data: nothing here opens a file or
// fetches a URL.
namespace plumb::server {

struct MediaInBody {
  std::vector<MediaPart> parts;  // Examined, and in order.
  Json body;  // With a bare image part in the place of each. Null if there are none.
};

// `encoder` is null for a model that takes only text.
Result<MediaInBody> read_media_parts(const Json& body, const MediaEncoder* encoder,
                                     const std::function<bool()>& is_cancelled);

// A fault in examining or encoding, as an error that names the part.
Finding fault_of_part(Finding fault, std::string_view param);

// As MediaEncoder::lay_out(), with faults that name a field.
Result<ImagePrompt> lay_out_parts(const MediaEncoder& encoder, const ChatTemplate& chat_template,
                                  const Conversation& conversation,
                                  std::span<const MediaPart> parts, const Tokenizer& tokenizer,
                                  const CheckText& check_text);

}  // namespace plumb::server
