#include "rules/http/fields.h"
#include "rules/secret/jwt.h"
#include "tests/unit/unit.h"

static struct fields read_all(struct str text, enum fields_syntax syntax)
{
    struct fields fields;
    struct error err;
    if (!fields_read(&fields, text, syntax, &err))
        fail_msg("%.*s: %s", STR_ARG(text), err.text);
    return fields;
}

static void expect(const struct member *field, enum member_kind kind, const char *name,
                   const char *text, const char *raw)
{
    assert_int_equal(field->kind, kind);
    assert_str(field->name, name);
    assert_str(field->text, text);
    assert_str(field->raw, raw);
}

static void form_fields_are_decoded(void **state)
{
    (void)state;
    struct fields fields = read_all(STR("a%20b=x+y%2B%zz&&flag&k=1=2&k="), FIELDS_FORM);
    assert_int_equal(fields.count, 4);
    expect(&fields.list[0], MEMBER_TEXT, "a b", "x y+%zz", "x+y%2B%zz");
    expect(&fields.list[1], MEMBER_TEXT, "flag", "", "");
    expect(&fields.list[2], MEMBER_TEXT, "k", "1=2", "1=2");
    assert_int_equal(fields_count(&fields, STR("k")), 2);
    assert_null(fields_find(&fields, STR("k")));
    fields_free(&fields);
}

static void json_members_keep_their_spans(void **state)
{
    (void)state;
    struct fields fields =
        read_all(STR("\xef\xbb\xbf {\"\\u0061\" : \"x\\/y\" ,\"n\":-1.5e3,\"a\":null,\r\n"
                     "\"o\":{\"l\":[\"]}\", true ]} ,\"z\":0}\n"),
                 FIELDS_JSON);
    assert_int_equal(fields.count, 5);
    expect(&fields.list[0], MEMBER_TEXT, "a", "x/y", "\"x\\/y\"");
    expect(&fields.list[1], MEMBER_NUMBER, "n", "", "-1.5e3");
    expect(&fields.list[2], MEMBER_NULL, "a", "", "null");
    expect(&fields.list[3], MEMBER_OBJECT, "o", "", "{\"l\":[\"]}\", true ]}");
    expect(&fields.list[4], MEMBER_NUMBER, "z", "", "0");
    struct fields inner = read_all(fields_find(&fields, STR("o"))->raw, FIELDS_JSON);
    struct fields list = read_all(inner.list[0].raw, FIELDS_JSON);
    assert_true(list.is_array);
    expect(&list.list[0], MEMBER_TEXT, "", "]}", "\"]}\"");
    expect(&list.list[1], MEMBER_BOOLEAN, "", "", "true");
    fields_free(&list);
    fields_free(&inner);
    fields_free(&fields);
}

static void comments_are_no_part_of_a_value(void **state)
{
    (void)state;
    struct str text = STR("// top\n{\"a\": \"//\" /* \"b\": 1 */, \"o\": { // }\n} // x\n,"
                          "\"n\": 1/**/,} // end");
    struct fields fields = read_all(text, FIELDS_JSON_WITH_COMMENTS);
    assert_int_equal(fields.count, 3);
    expect(&fields.list[0], MEMBER_TEXT, "a", "//", "\"//\"");
    expect(&fields.list[1], MEMBER_OBJECT, "o", "", "{ // }\n}");
    expect(&fields.list[2], MEMBER_NUMBER, "n", "", "1");
    fields_free(&fields);
    assert_false(fields_read(&fields, text, FIELDS_JSON, &(struct error){0}));
}

static void a_comment_ends_after_any_number_of_stars(void **state)
{
    (void)state;
    struct fields fields = read_all(STR("{/** it's **/\"a\": [/***/], \"b\": \"/*\" /**/}"),
                                    FIELDS_JSON_WITH_COMMENTS);
    assert_int_equal(fields.count, 2);
    expect(&fields.list[1], MEMBER_TEXT, "b", "/*", "\"/*\"");
    fields_free(&fields);
    assert_false(fields_read(&fields, STR("{/* **/ \"a\" \"b\" /* */}"), FIELDS_JSON_WITH_COMMENTS,
                             &(struct error){0}));
}

static void malformed_json_has_no_fields(void **state)
{
    (void)state;
    const struct str texts[] = {
        STR(""),          STR("\"a\""),       STR("{\"a\":1"),        STR("{\"a\":1}{}"),
        STR("{\"a\" 1}"), STR("{'a':1}"),     STR("{\"a\":{'b':1}}"), STR("{\"a\":\"\xff\"}"),
        STR("{}\0"),      STR("{\"a\":[1}}"), STR("{\"a\":1,,}"),
    };
    for (size_t i = 0; i < 2 * COUNT_OF(texts); i++) {
        struct fields fields;
        if (fields_read(&fields, texts[i / 2], i % 2 ? FIELDS_JSON : FIELDS_JSON_WITH_COMMENTS,
                        &(struct error){0}))
            fail_msg("read %.*s", STR_ARG(texts[i / 2]));
        assert_int_equal(fields.count, 0);
    }
}

static void values_are_encoded_for_their_place(void **state)
{
    (void)state;
    struct buffer out = {0};
    for (enum member_encoding encoding = MEMBER_IN_FORM; encoding <= MEMBER_IN_JSON; encoding++)
        member_encode(&out, STR("1:a/+ \"&|"), encoding);
    assert_string_equal(buffer_cstr(&out),
                        "1%3Aa%2F%2B%20%22%26%7C1:a%2F%2B%20%22%26%7C\"1:a/+ \\\"&|\"");
    buffer_free(&out);
}

#define HS256 "eyJhbGciOiJIUzI1NiJ9"
#define CLAIMS "eyJzdWIiOiI_Pz8ifQ"
#define SIGNATURE "made-up_signature0123456789"

static void only_a_signed_jwt_has_a_signature(void **state)
{
    (void)state;
    assert_true(str_eq(jwt_signature(STR(HS256 "." CLAIMS "." SIGNATURE)), STR(SIGNATURE)));
    struct buffer claims = {0};
    assert_true(jwt_claims(STR(HS256 "." CLAIMS "." SIGNATURE), &claims));
    assert_string_equal(buffer_cstr(&claims), "{\"sub\":\"???\"}");
    buffer_free(&claims);
    const char *others[] = {HS256 "." CLAIMS ".",
                            HS256 "." CLAIMS ".short",
                            "eyJhbGciOiJub25lIn0." CLAIMS "." SIGNATURE,
                            HS256 "." CLAIMS "." SIGNATURE "." SIGNATURE "." SIGNATURE,
                            HS256 ".c2VjcmV0." SIGNATURE,
                            CLAIMS "." CLAIMS "." SIGNATURE,
                            "SG." SIGNATURE "." SIGNATURE};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_int_equal(jwt_signature(str_from(others[i])).len, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(form_fields_are_decoded),
        cmocka_unit_test(json_members_keep_their_spans),
        cmocka_unit_test(comments_are_no_part_of_a_value),
        cmocka_unit_test(a_comment_ends_after_any_number_of_stars),
        cmocka_unit_test(malformed_json_has_no_fields),
        cmocka_unit_test(values_are_encoded_for_their_place),
        cmocka_unit_test(only_a_signed_jwt_has_a_signature),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
