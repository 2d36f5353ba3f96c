#include "server/media/media_parts.h"

#include <fmt/core.h>

#include "base/json_members.h"
#include "base/strings.h"
#include "chat/image_parts.h"
#include "generate/images/image_source.h"
#include "server/admission.h"
#include "server/request_fields.h"

namespace plumb::server {
namespace {

std::optional<Medium> medium_of(const Json& part) {
  const std::string_view type = part["type"].text().value_or("");
  if (type == "image_url" || type == "image" || type == "input_image") return Medium::image;
  if (type == "input_audio" || type == "audio_url" || type == "audio") return Medium::audio;
  return std::nullopt;
}

// OpenAI, vLLM and transformers each have their spellings.
std::string_view url_in(const Json& part) {
  for (const char* name : {"image_url", "audio_url", "url", "path", "image", "audio"}) {
    if (const auto url = part[name]["url"].text()) return *url;
    if (const auto url = part[name].text()) return *url;
  }
  return part["input_audio"]["data"].text().value_or("");
}

Result<SourcePtr> inline_data_of(const Json& part, Medium medium, const std::string& param) {
  const std::string_view url = url_in(part);
  const bool is_url = url.starts_with("data:");
  const bool is_bare = part["input_audio"]["data"].text() && url.find(':') == url.npos;
  const char* example =
      medium == Medium::image ? "data:image/png;base64,iVBOR..." : "data:audio/wav;base64,UklGR...";
  if (!is_url && !is_bare) {
    Finding refusal =
        bad_field(param, "must hold its data inline: the server fetches no URL and opens no file");
    refusal.fix = fmt::format("give a data: URL, such as {}", example);
    return refusal;
  }
  std::optional<std::string> bytes = is_url ? data_in_url(url) : from_wrapped_base64(url);
  if (bytes) return memory_source(param, std::move(*bytes));
  Finding refusal = bad_field(param, "has data that is not in base64");
  if (is_url) refusal.fix = fmt::format("write it as {}", example);
  return refusal;
}

Status check_medium(Medium medium, const MediaEncoder* encoder, const std::string& param) {
  if (encoder != nullptr && encoder->medium() == medium) return {};
  Finding refusal =
      bad_field(param, medium == Medium::image
                           ? "is an image, and the server has no vision tower for this model"
                           : "is audio, and the server has no audio encoder for this model");
  refusal.fix = "leave it out, or start the server with the model's projector in --mmproj";
  return refusal;
}

Result<Json> content_without_data(const Json& content, size_t message, const MediaEncoder* encoder,
                                  const std::function<bool()>& is_cancelled,
                                  std::vector<MediaPart>& found) {
  Json::Array parts;
  parts.reserve(content.items().size());
  for (const Json& part : content.items()) {
    const std::optional<Medium> medium = medium_of(part);
    const std::string param = fmt::format("messages[{}].content[{}]", message, parts.size());
    parts.push_back(medium ? image_part("") : part);
    if (!medium) continue;
    if (is_cancelled()) return client_disconnected();
    TRY(check_medium(*medium, encoder, param));
    if (found.size() == most_media_parts) {
      return bad_field(param,
                       fmt::format("is past the limit of {} images or clips", most_media_parts));
    }
    SourcePtr source = TRY(inline_data_of(part, *medium, param));
    MediaPart own{param, std::move(source)};
    if (const Status status = encoder->examine(own, found); !status.ok())
      return fault_of_part(status.finding(), param);
    found.push_back(std::move(own));
  }
  return Json(std::move(parts));
}

bool has_media(const Json& message) {
  return std::ranges::any_of(message["content"].items(),
                             [](const Json& part) { return medium_of(part).has_value(); });
}

// It does not copy the old value, which may be megabytes.
}  // namespace

Result<MediaInBody> read_media_parts(const Json& body, const MediaEncoder* encoder,
                                     const std::function<bool()>& is_cancelled) {
  MediaInBody found;
  const Json::Array& given = body["messages"].items();
  if (std::ranges::none_of(given, has_media)) return found;
  Json::Array messages;
  messages.reserve(given.size());
  for (const Json& message : given) {
    if (!has_media(message)) {
      messages.push_back(message);
      continue;
    }
    Json content = TRY(content_without_data(message["content"], messages.size(), encoder,
                                            is_cancelled, found.parts));
    messages.push_back(with_member(message, "content", std::move(content)));
  }
  found.body = with_member(body, "messages", std::move(messages));
  return found;
}

Finding fault_of_part(Finding fault, std::string_view param) {
  if (fault.code == Code::bad_request) return fault;  // The client has left.
  if (fault.code == Code::interrupted)
    return failure(Code::server_unavailable, "the server is shutting down");
  if (fault.code == Code::insufficient_memory) fault.code = Code::server_unavailable;
  if (fault.code == Code::unsupported_feature) fault.code = Code::bad_request;
  fault.message = fmt::format("in '{}', {}", param, fault.message);
  fault.add_evidence("param", param);
  return fault;
}

Result<ImagePrompt> lay_out_parts(const MediaEncoder& encoder, const ChatTemplate& chat_template,
                                  const Conversation& conversation,
                                  std::span<const MediaPart> parts, const Tokenizer& tokenizer,
                                  const CheckText& check_text) {
  Result<ImagePrompt> prompt =
      encoder.lay_out(chat_template, conversation, parts, tokenizer, check_text);
  if (prompt.ok() || prompt.finding().code != Code::bad_usage) return prompt;
  Finding refusal =
      bad_field("messages", "has an image or a clip that the model's template does not show once");
  refusal.fix = "give images and audio in the user's messages";
  return refusal;
}

}  // namespace plumb::server
