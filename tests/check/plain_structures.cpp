// SPDX-License-Identifier: LGPL-2.1-or-later
// The quick text of plain structures means what GStreamer's own does, in both directions.

#include "stream/plain_structures.h"

#include <cfloat>
#include <cmath>

#include "check/check.h"
#include "stream/structures.h"

namespace cudaipc::test::plain_structures_suite {

using namespace gst;

namespace {

// With every digit and type.
std::string stock_text(const Ref<GstStructure>& structure) {
  return structure ? take_string(gst_structure_to_string(structure.get())) : "nothing";
}

Ref<GstStructure> stock_parse(const std::string& text) {
  return adopt(gst_structure_from_string(text.c_str(), nullptr));
}

template <class Value>
void check_both_ways(GType type, bool is_plain, std::initializer_list<Value> values) {
  for (const Value value : values) {
    const Ref<GstStructure> sent(
        gst_structure_new("a/b-c", "first", G_TYPE_INT, 1, "the_value", type, value, nullptr));
    const std::string wanted = stock_text(sent);
    set_case(wanted);
    CHECK_EQ(plain_text(sent.get()).has_value(), is_plain);
    CHECK_EQ(set_plain_fields(adopt(gst_structure_new_empty("a")).get(), wanted), is_plain);
    const std::string ours = to_text(sent.get()).value();
    CHECK_EQ(stock_text(stock_parse(ours)), wanted);
    CHECK_EQ(stock_text(parse_structure(ours)), wanted);
    CHECK_EQ(stock_text(parse_structure(wanted)), wanted);
  }
}

}  // namespace

TEST(values_at_the_edges_cross_to_and_from_gstreamers_own_text) {
  check_both_ways(G_TYPE_INT, true, {0, -1, 10, G_MININT, G_MAXINT});
  check_both_ways(G_TYPE_UINT, true, {0U, G_MAXUINT});
  check_both_ways<gint64>(G_TYPE_INT64, true, {G_MININT64, G_MAXINT64});
  check_both_ways<guint64>(G_TYPE_UINT64, true, {0, G_MAXUINT64});
  check_both_ways<gboolean>(G_TYPE_BOOLEAN, true, {TRUE, FALSE});
  check_both_ways(G_TYPE_DOUBLE, true, {0.0, -0.0, 0.1, 1.0 / 3, 1e21, -DBL_MAX, DBL_MIN});
  check_both_ways(G_TYPE_FLOAT, true, {0.1, 16777217.0, double{FLT_MAX}, double{FLT_TRUE_MIN}});
  check_both_ways<double>(G_TYPE_DOUBLE, false, {INFINITY, -INFINITY, NAN});
  check_both_ways(G_TYPE_STRING, true, {"person", "007", "true", "a/b-c_d.e+f", "null"});
  check_both_ways<const char*>(G_TYPE_STRING, false,
                               {nullptr, "", "NULL", "two words", "a, b=(int)1;", "\"", "é"});
  check_both_ways(GST_TYPE_FORMAT, false, {GST_FORMAT_TIME});
}

TEST(text_that_only_looks_plain_is_left_to_gstreamer) {
  for (const std::string fields :
       {"b=(int)010;", "b=(int)-010;", "b=(int)0x10;", "b=(int)+1;", "b=(int)2147483648;",
        "b=(int)max;", "b=(uint)-1;", "b=(float)1e39;", "b=(double)1e999;", "b=(boolean)yes;",
        "b=(int)1", "b=(int)1, c=2;", "b=(int)1, c=(int);", "b=(int)1, =(int)2;", "b=(word)1;",
        "b=(int){ 1, 2 };", "b=(fraction)1/2;"}) {
    const std::string text = "a, " + fields;
    set_case(text);
    const Ref<GstStructure> target(gst_structure_new_empty("a"));
    CHECK(!set_plain_fields(target.get(), text));
    const Ref<GstStructure> wanted = stock_parse(text);
    CHECK_EQ(stock_text(parse_structure(text)), stock_text(wanted));
    CHECK_EQ(parse_fields(target.get(), text), wanted != nullptr);
    CHECK_EQ(stock_text(target), wanted ? stock_text(wanted) : "a;");
  }
}

}  // namespace cudaipc::test::plain_structures_suite
