#include "transport/wire.h"

#include <gtest/gtest.h>

#include "conformance/test_support/expect.h"
#include "conformance/test_support/scratch.h"
#include "transport/address.h"
#include "transport/cluster_key.h"
#include "transport/frame.h"

namespace plumb {
namespace {

using namespace std::string_literals;

struct Sample {
  uint16_t number = 0;
  Kind kind = Kind::hello;
  std::vector<std::string> words;
  std::vector<bool> flags;
  std::optional<float> present;
  std::optional<float> absent;

  bool operator==(const Sample& other) const = default;
};

void fields(auto& io, Sample& m) { io(m.number, m.kind, m.words, m.flags, m.present, m.absent); }

TEST(Wire, OnlyTheWholeMessageDecodes) {
  const Sample sample{0x0102, Kind::failed, {"ab", ""}, {true, false}, 1.F};
  const std::string bytes = "\2\1\1\2\0\0\0\2\0\0\0ab\0\0\0\0\2\0\0\0\1\0\1\0\0\x80\x3F\0"s;
  EXPECT_EQ(to_wire(sample), bytes);
  EXPECT_TRUE(from_wire<Sample>(bytes) == sample);
  EXPECT_FALSE(from_wire<Sample>(bytes + '\0'));
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(from_wire<Sample>(bytes.substr(0, size))) << size;
  }
}

TEST(Wire, AHugeCountAllocatesNothing) {
  EXPECT_FALSE(from_wire<std::vector<Sample>>("\xFF\xFF\xFF\xFF...."));
  EXPECT_FALSE(from_wire<std::string>("\xFF\xFF\xFF\xFF...."));
}

// Builds that differ have to be able to say so.
TEST(Frames, TheHeaderNeverChanges) {
  const std::string bytes = Frame{0x04030201, Kind::failed, true, ""}.bytes();
  EXPECT_EQ(bytes, "PL\1\1\1\2\3\4\xC0\x91\xD2\x3A"s);
}

TEST(Frames, AnyFlippedBitOrCutIsNoticed) {
  const std::string bytes = Frame{77, Kind::run, true, "payload"}.bytes();
  const Frame frame = Frame::parse(bytes).value();
  EXPECT_TRUE(frame.session == 77 && frame.kind == Kind::run && frame.more);
  EXPECT_EQ(frame.payload, "payload");
  for (size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    std::string flipped = bytes;
    flipped[bit / 8] = static_cast<char>(flipped[bit / 8] ^ 1 << bit % 8);
    EXPECT_FALSE(Frame::parse(flipped)) << bit;
    EXPECT_FALSE(Frame::parse(bytes.substr(0, bit / 8))) << bit;
  }
}

TEST(Frames, KindAndSizeAreBounded) {
  const std::string largest(Frame::most_payload, 'x');
  EXPECT_TRUE(Frame::parse(Frame{1, Kind::data, false, largest}.bytes()));
  EXPECT_FALSE(Frame::parse(Frame{1, Kind::data, false, largest + "x"}.bytes()));
  const auto unknown = static_cast<Kind>(static_cast<int>(Kind::data) + 1);
  EXPECT_FALSE(Frame::parse(Frame{1, unknown, false, ""}.bytes()));
}

TEST(Frames, AFindingTravelsInOne) {
  const Finding sent =
      failure(Code::insufficient_memory, "why", {{"needed_bytes", UINT64_MAX}}, "do");
  EXPECT_EQ(to_text(finding_from_wire(finding_to_wire(sent)).value()), to_text(sent));
  for (const char filler : {'x', '\xFF', '\0'}) {
    const std::string text(1 << 17, filler);
    const std::string bytes =
        finding_to_wire(failure(Code::bad_message, text, {{"a", text}}, text));
    EXPECT_LE(bytes.size(), Frame::most_payload);
    EXPECT_EQ(finding_from_wire(bytes).value().code, Code::bad_message);
  }
  using Parts = std::vector<std::string>;
  for (const Parts& parts :
       {Parts{"no-such-code", "why", "{}", ""}, Parts{"bad-message", "", "{}", ""},
        Parts{"bad-message", "why", "{", ""}, Parts{"bad-message", "why"}}) {
    EXPECT_FALSE(finding_from_wire(to_wire(parts)));
  }
}

TEST(Addresses, HostsAndPortsAreReadOrRefused) {
  const std::pair<const char*, const char*> sound[] = {{"pi-4.local", "pi-4.local:9998"},
                                                       {"10.0.0.2:1", "10.0.0.2:1"},
                                                       {"Box:65535", "Box:65535"},
                                                       {"[::1]", "[::1]:9998"},
                                                       {"[fe80::1%eth0]:80", "[fe80::1%eth0]:80"}};
  for (const auto& [text, written] : sound) EXPECT_EQ(Address::parse(text).value().text(), written);
  for (const char* text : {"", ":80", "a:", "a:0", "a:65536", "a:-1", "a:80x", "a b", "::1", "[::1",
                           "[]", "[::1]80", "tcp://a", "a;b:80", "*"}) {
    EXPECT_FALSE(Address::parse(text)) << text;
  }
}

TEST(Addresses, OnlyTrueLoopbackCountsAsSuch) {
  for (const char* host : {"localhost", "LOCALHOST", "127.0.0.1", "127.9.9.9", "::1"}) {
    EXPECT_TRUE(Address{host}.is_loopback()) << host;
  }
  for (const char* host :
       {"0.0.0.0", "::", "128.0.0.1", "127.example.org", "localhost.example.org"}) {
    EXPECT_FALSE(Address{host}.is_loopback()) << host;
  }
}

std::string as_utf16(const std::string& text, bool big_endian) {
  std::string bytes = big_endian ? "\xFE\xFF" : "\xFF\xFE";
  for (const char each : text)
    bytes += big_endian ? std::string{'\0', each} : std::string{each, '\0'};
  return bytes;
}

TEST(ClusterKeys, AKeyIsTheSameHoweverWindowsSavedIt) {
  const ScratchFolder folder;
  must(write_new_cluster_key(folder.path("key")));
  const ClusterKey key = must(read_cluster_key(folder.path("key")));
  std::string line = file_bytes(folder.path("key"));
  line.pop_back();
  for (const std::string& saved : {line, line + "\r\n", "\xEF\xBB\xBF" + line + " \r\n\r\n",
                                   as_utf16(line + "\r\n", false), as_utf16(line, true)}) {
    EXPECT_EQ(must(read_cluster_key(folder.write("copy", saved))), key);
  }
  must_fail(write_new_cluster_key(folder.path("key")), Code::write_failed);
  EXPECT_EQ(must(read_cluster_key(folder.path("key"))), key);
  must(write_new_cluster_key(folder.path("another")));
  EXPECT_NE(must(read_cluster_key(folder.path("another"))), key);
}

TEST(ClusterKeys, WhatIsNoKeyIsRefusedWithoutBeingQuoted) {
  const ScratchFolder folder;
  const std::string most = "plumbline-cluster-key-1:" + std::string(62, 'c');
  EXPECT_EQ(must(parse_cluster_key(most + "0F", "key")).back(), 15);
  for (const std::string& bytes : {""s, most, most + "c", most + "cg", most + "-1", most + "ccc",
                                   most.substr(1) + "ccc", std::string(1 << 20, 'c')}) {
    const Finding finding =
        must_fail(read_cluster_key(folder.write("key", bytes)), Code::bad_cluster_key);
    EXPECT_EQ(to_text(finding).find("cccccccc"), std::string::npos);
  }
}

}  // namespace
}  // namespace plumb
