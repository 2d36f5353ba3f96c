#include "chat/jinja/error.h"

#include "base/strings.h"

namespace plumb::jinja {
namespace {

constexpr size_t quoted_bytes = 100;

std::string message_from(MessageParts parts) {
  std::string message;
  for (const std::string_view part : parts) message += shortened(part, quoted_bytes);
  return message;
}

}  // namespace

void fail(MessageParts message) { throw Error{.message = message_from(message)}; }

void fail_at(size_t offset, std::string_view construct, MessageParts message) {
  throw Error{.message = message_from(message),
              .construct = shortened(construct, quoted_bytes),
              .offset = offset};
}

void fail_limit(std::string_view unit, uint64_t limit) {
  throw Error{.reason = Error::Reason::limit,
              .message = message_from({"it needs more than ", std::to_string(limit), " ", unit})};
}

}  // namespace plumb::jinja
