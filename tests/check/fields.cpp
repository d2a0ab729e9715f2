// SPDX-License-Identifier: LGPL-2.1-or-later
// Structures cross as typed fields, and arrive as they were.

#include "translate/fields.h"

#include <cfloat>
#include <cmath>

#include "check/check.h"
#include "stream/app_meta.h"

namespace cudaipc::test::fields_suite {

using namespace gst;
using FieldType = wire::Field::Type;

namespace {

// With every digit and type.
std::string stock_text(const Ref<GstStructure>& structure) {
  return structure ? take_string(gst_structure_to_string(structure.get())) : "nothing";
}

void check_crosses(const Ref<GstStructure>& sent) {
  set_case(stock_text(sent));
  CHECK_EQ(stock_text(decode_structure(encode_structure(sent.get()).value())), stock_text(sent));
}

template <class Value>
void check_values(GType type, std::initializer_list<Value> values) {
  for (const Value value : values)
    check_crosses(
        adopt(gst_structure_new("a/b-c", "first", G_TYPE_INT, 1, "it", type, value, nullptr)));
}

Ref<GstStructure> decoded(const wire::Field& field, std::string_view name = "s") {
  return decode_structure(wire::pack(wire::Structure{name, wire::pack(field)}));
}

}  // namespace

TEST(values_at_the_edges_cross) {
  check_values(G_TYPE_INT, {0, -1, 10, G_MININT, G_MAXINT});
  check_values(G_TYPE_UINT, {0U, G_MAXUINT});
  check_values<gint64>(G_TYPE_INT64, {G_MININT64, G_MAXINT64});
  check_values<guint64>(G_TYPE_UINT64, {0, G_MAXUINT64});
  check_values<gboolean>(G_TYPE_BOOLEAN, {TRUE, FALSE});
  check_values<double>(G_TYPE_DOUBLE,
                       {0.0, -0.0, 0.1, 1.0 / 3, -DBL_MAX, DBL_TRUE_MIN, INFINITY, NAN});
  check_values(G_TYPE_FLOAT, {0.1, 16777217.0, double{FLT_MAX}, double{FLT_TRUE_MIN}});
  check_values<const char*>(G_TYPE_STRING,
                            {"007", "", "NULL", "a, b=(int)1; \"\\ <x>\n\u00e9", nullptr});
}

TEST(nested_values_and_gstreamers_own_types_cross) {
  for (const char* text :
       {"s", "s, a=<1, 2>, b={x, \"y z\"}, c=<>, d=<<1>, <2, 3>>",
        "s, a=(structure)[t, b=(structure)[u, c=1.5;];]",
        "s, a=30/1, b=(buffer)00ff, c=[1, 5], d=(bitmask)3, e=(datetime)2020-01-02T03:04:05Z",
        "s, a=<1/2, 3/4>, b=(GstCaps)[video/x-raw, width=1]"}) {
    const Ref<GstStructure> sent(gst_structure_from_string(text, nullptr));
    CHECK(sent);
    check_crosses(sent);
  }
}

TEST(a_peers_bad_field_makes_no_structure) {
  CHECK(decoded({wire::bytes_in("a"), FieldType::string, wire::bytes_in("b")}));
  CHECK(!decoded({wire::bytes_in("a"), FieldType::string, wire::bytes_in("b")}, "no name"));
  CHECK(!decoded({wire::bytes_in("a"), FieldType::string, wire::bytes_in("\xff")}));
  CHECK(!decoded(
      {wire::bytes_in("a"), FieldType::other, wire::pack(wire::OtherValue{"NoType", "1"})}));
  CHECK_SAYS(error_of([&] {
               decoded({wire::bytes_in("a"), FieldType::int64, wire::bytes_in("1234")});
             }),
             "truncated");
  CHECK_SAYS(error_of([&] { decoded({wire::bytes_in("a"), FieldType{99}}); }), "unknown type");
  wire::Bytes nested;
  for (int i = 0; i < 1000; ++i)
    nested = wire::pack(wire::Field{{}, FieldType::array, nested});
  CHECK_SAYS(error_of([&] {
               decoded({wire::bytes_in("a"), FieldType::array, nested});
             }),
             "nested over 128 deep");
}

TEST(an_applications_keys_travel_as_they_are_and_keep_their_spelling) {
  struct Row {
    std::string name, key;
    FieldType type = FieldType::string;
  };
  for (const Row& row : std::vector<Row>{{"plain", "plain"},
                                         {"a+20b", "a b"},
                                         {"+", ""},
                                         {"a.b", "a.b"},
                                         {"a+2eb", "a.b"},
                                         {"c++", "c++"},
                                         {"a.json", "a", FieldType::json},
                                         {"a+2ejson", "a.json"}}) {
    set_case(row.name);
    const Ref<GstStructure> sent(
        gst_structure_new("s", row.name.c_str(), G_TYPE_STRING, "1", nullptr));
    const wire::Bytes fields = encode_fields(sent.get(), Names::spelt).value();
    const auto field = wire::unpack<wire::Field>(fields);
    CHECK_EQ(wire::text_in(field.name), row.key);
    CHECK(field.type == row.type);
    CHECK_EQ(spelling_of(field), row.name);
  }
}

TEST(the_fields_beyond_ten_thousand_cross_a_structure_as_one) {
  wire::Bytes fields;
  for (int i = 0; i < 100'000; ++i)
    wire::Writer{fields}(wire::Field::of(cat("key", i), FieldType::int32, i));
  const Ref<GstStructure> structure(gst_structure_new_empty("s"));
  CHECK(decode_fields(fields, Names::spelt, structure.get()));
  CHECK_EQ(gst_structure_n_fields(structure.get()), 10'001);
  CHECK(encode_fields(structure.get(), Names::spelt) == fields);
}

}  // namespace cudaipc::test::fields_suite
