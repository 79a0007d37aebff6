"""The words that give a question its structure. Any other word is something to look for.

A key is a kind of piece, with its value after a colon. Phrases stand between commas. In a phrase, a slash parts
alternatives, and a question mark follows what may be left out.
"""

_PHOTO = "picture/photo/photograph/image/scene/pic/shot/frame/view/drawing/snapshot"
_SIDE = "side/half/part/edge/end/corner/portion/section?"
_AT = "to/on/at/in/toward/towards? the?"
_FURTHER = "further/farther/more/furthest/farthest/most"
_FILL = "take/takes/taking/occupy/occupies/occupying/cover/covers/covering/fill/fills/filling up?"
_ROOM = "space/room/area/pixels/part/portion/share?"
_SEE = "see/spot/find/notice/detect/observe/identify"


def _sideways(side: str) -> dict[str, str]:
    return {
        f"relation:{side}": f"{_AT} {side}/{side}-hand/{side}ward hand? {_SIDE} of/to/from",
        f"place:{side}": f"{_AT} far? {side}/{side}-hand hand? {_SIDE}",
        f"rank:{side}": f"{side}most/{side}-most, {side} most, {_FURTHER} over? {_AT} {side}/{side}ward {_SIDE}, "
        f"closer/nearer/closest/nearest to? the? {side}/{side}-hand {_SIDE}",
    }


LEXICON: dict[str, str] = {
    # Dropped before all else.
    "filler": f"in/of/on/within/from/inside this/the/that? {_PHOTO}, here, please, visible, shown, pictured, depicted, "
    "present, seen, found, located, positioned, situated, placed, displayed, currently, actually, really, somewhere, "
    "anywhere, directly, immediately, just, also, altogether, overall, in total/all/size/sight, approximately, "
    "already, still, yet, ever, now, right now, most? likely, be seen, considered, "
    "taking place, in color/colour, colored/coloured, either, at all, very, too, together, "
    "slightly, or not, yes or no, true or false, can/could be seen/found/spotted/counted, "
    "to be, can/could you please? tell/say me? if/whether?, tell me if/whether?, i wonder if/whether, "
    "is it true/correct/so that, is it the case that, would you say that?, do you think/know that/if/whether?",
    "what": "what/which, which one/ones, which of the/these? two?, which of these/them",
    "who": "who",
    "where": "where",
    "how": "how",
    "how many": "how many, count the? number? of?, the? total? number/amount/quantity of, total, "
    "what is/'s the? total? number/count/amount/quantity of, what number of, give/state me? the number/count of",
    "side": "what/which side/half, on/in/to/at what/which side/half",
    "be": "is/are/was/were/am/'re, be/being/been, has/have already? been, look/looks/appear/appears/seem/seems like?",
    "do": "do/does/did/can/could/will/would/should/might/may/ca/wo",
    "there": f"there, exist/exists, you/we/i/one {_SEE}, you count, you make out, "
    f"this/the {_PHOTO} show/shows/contain/contains/have/has/include/includes/feature/features/depict/depicts, "
    f"this/the {_PHOTO} showing/containing, this/it show/contain/include/depict",
    "it": f"it/they/them, this/the/that {_PHOTO} taken?, this/it taken",
    "this": "this/that/these/those",
    "the": "the/his/her/their/its/your/my, both/all of? the/these?, each/every",
    "a": "a/an/any/some/another/several/multiple/other, any/some of the/these, at least one, one or more, a single",
    "not": "not/n't/never",
    "no": "no/neither/zero, none of the/these, not any, not a single",
    "absent": "absent/missing/lacking/gone, nowhere",
    "lacks": f"this/the/it {_PHOTO}? lack/lacks/lacking/missing/without, this/the/it {_PHOTO}? free/devoid/empty of, "
    "an? absence/lack of",
    "without": "without",
    "and": "and, as well as, but",
    "or": "or/nor/versus/vs/vs.",
    "than": "than, compared to/with, relative to, in relation/comparison to/with, with respect to",
    "as": "as",
    "amount:more": "more, a? greater/larger/higher/bigger number of, outnumber/outnumbers, more numerous/common",
    "amount:fewer": "fewer/less, a? smaller/lower/lesser number of, outnumbered by, less numerous/common",
    "amount:equal": "as many, the? same number/amount of, an? equal number/numbers/amount of, exactly/only/precisely",
    "amount:at least": "at least",
    "amount:at most": "at most, no more than",
    **_sideways("left"),
    **_sideways("right"),
    "relation:above": "above/over/overhead, up/high above",
    "relation:below": "below/beneath/underneath, down below",
    "relation:under": "under",
    "relation:front": "front of, in/at the? front/infront of, infront of, infront, before, ahead of",
    "relation:behind": "behind, in/at the? back of",
    "relation:on": "on/upon/onto/atop, on/at? the? top of",
    "relation:in": "in/into/within, inside of?, in/at the middle/center/centre of",
    "relation:around": "around/surrounding",
    "relation:with": "with/has/have/having/contain/contains/containing",
    "relation:of": "of",
    "relation:beside": "beside/besides/alongside, next/adjacent to, on/at/by the side of",
    "relation:near": "near/close/nearest/closest to?, by",
    "relation:touching": "touching/touch/touches/against, in contact with",
    "relation:far": "far/away from, far away from, opposite to/of?, across from",
    "relation:between": "in? between",
    "relation:at": "at/to/for/from/through/across/along/toward/towards/about/off/outside, out/outside of, "
    "on/at the bottom/base/end/edge/corner of",
    "place:top": f"{_AT} top/upper {_SIDE}",
    "place:bottom": f"{_AT} bottom {_SIDE}, to/on/at/in the? lower {_SIDE}",
    "place:centre": f"{_AT} middle/center/centre",
    "place:front": "in/at/on the? front/foreground, foreground",
    "place:back": "in/at the? back/background/distance/rear, background",
    "rank:top": f"higher/highest/topmost/uppermost up?, {_FURTHER} up, closer/nearer/closest/nearest to? the? top",
    "rank:bottom": f"lower/lowest/bottommost down?, {_FURTHER} down, closer/nearer/closest/nearest to? the? bottom",
    "rank:front": "closer/nearer, closer/nearer/closest/nearest to? the? camera/viewer/us",
    "rank:back": "further/farther/furthest/farthest away/back?, "
    "further/farther/furthest/farthest away? from the camera",
    "rank:bigger": f"bigger/biggest/larger/largest/greater, {_FILL} the? more/most {_ROOM}, "
    f"{_FILL} a? larger/bigger/greater {_ROOM}",
    "rank:smaller": f"smaller/smallest/tinier/tiniest/littler, {_FILL} the? less/least/fewer {_ROOM}, "
    f"{_FILL} a? smaller {_ROOM}",
    "rank:taller": "taller/tallest",
    "rank:shorter": "shorter/shortest",
    "rank:wider": "wider/widest/broader/longer/longest",
    "rank:narrower": "narrower/narrowest/thinner/thinnest",
    "aspect:material": "made of/from, made out/up of/off",
    "aspect:action": "doing",
    "aspect:name": "called/named",
    "word:thing": "thing/things/object/objects/item/items/anything/something/ones",
    "word:man": "he/him",
    "word:woman": "she",
    "word:viewer": "you/me",
    "word:person": "someone/somebody/anyone/anybody/everyone/everybody/people",
    "word:right hand": "his/her/their right hand",
    "word:left hand": "his/her/their left hand",
    "word:front": "the front",
    "word:on": "turned/switched on",
    "word:off": "turned/switched off",
    # No module answers these, so their questions get the flat layout.
    "other": "why/when/whose/whom/if/because/while/same/different/similar/much/we/i/so/enough, instead of",
    # The rest are classes of plain words.
    "attribute": "red/green/blue/yellow/black/white/brown/gray/grey/orange/pink/purple/cyan/beige/silver/gold/tan/"
    "big/large/small/little/tiny/tall/short/long/round/wooden/metal/metallic/rubber/shiny/matte/plastic/dark/bright",
    "generic": "thing/shape/one/figure",  # "the red shape" is just what is red
    "quality": "color/colour/coloring/kind/type/sort/shape/size/material/name/"
    "brand/breed/species/pattern/style/gender/age",
    "posture": "sit/stand/lie/lay/hang/park/keep/stick/rest/put/mount/set/sat",  # "sitting on" is "on"
    "surface": "floor/wall/ground/ceiling",  # "the box on the floor left of the bed" doesn't speak of that floor
    "noun": "building/ceiling/painting/clothing/topping/icing/frosting/railing/lighting/awning/writing/dressing/"
    "bedding/flooring/siding/morning/evening/wedding/setting/seating/lettering/filling/coloring/earring/bed/shed/sled/"
    "glasses/sunglasses/shorts/pants/jeans/scissors/goggles/clothes/bus/gas/news/lens/tired",  # whatever their endings
    "compound": "hot dog, teddy/polar bear, fire hydrant/truck/extinguisher/engine/place, stop/street sign, "
    "traffic/street/stop light, traffic signal/cone, parking meter/lot, sport/tennis/soccer/golf ball, "
    "baseball bat/glove/cap/field, tennis racket/racquet/court, wine glass, potted/house plant, "
    "dining/coffee/side/end table, cell/mobile/smart phone, hair drier/dryer, remote control, computer mouse, "
    "living/dining/hotel room, ice cream, french fry, toilet paper/seat, paper towel, trash/garbage can/bin, "
    "license plate, clock tower, palm/christmas tree, bow tie, ski pole/lift, surf/skate/snow/cutting board, "
    "tooth brush, night stand, book shelf, washing/coffee/fax machine, coffee maker, light switch/bulb, "
    "train station/track, bus stop, life jacket/vest, wet suit, tank top, stuffed animal/toy, black and white, "
    "time of the? day/year, double decker, power line, "
    " video game, home plate, orange juice, microwave/toaster oven, motor bike/cycle",
}
