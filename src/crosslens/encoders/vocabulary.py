"""Everyday subjects of photographs, for when a collection has no words of its own. Model-written."""

_SUBJECTS = """
person, man, woman, child, baby, family, crowd, couple, portrait, wedding, party, concert, parade, classroom, office,
dog, cat, horse, cow, sheep, goat, pig, chicken, duck, bird, fish, insect, butterfly, deer, bear, elephant, monkey,
reptile, tree, flower, grass, leaves, garden, field, forest, mountain, rocks, desert, beach, sea, lake, river,
waterfall, snow, rain, clouds, sunset, night, fire, city, street, building, house, church, castle, tower, bridge,
market, shop, restaurant, park, playground, farm, harbour, airport, railway station, stadium, swimming pool, museum,
statue, fountain, fence, wall, door, window, stairs, sign, graffiti, kitchen, bedroom, bathroom, living room, table,
chair, sofa, bed, desk, lamp, shelf, mirror, clock, vase, bottle, cup, plate, book, toy, ball, umbrella, tent, tool,
computer, phone, television, camera, guitar, piano, car, bus, truck, train, boat, aeroplane, bicycle, motorcycle,
tractor, meal, fruit, vegetables, bread, cake, pizza, sandwich, meat, coffee, wine, shirt, t-shirt, dress, jacket,
trousers, shorts, shoes, sandals, hat, glasses, watch, jewellery, bag, wallet, belt, underwear, cosmetics, costume,
uniform, football, basketball, baseball, tennis, skiing, surfing, skateboarding, swimming, running, jumping, climbing,
hiking, dancing, cooking, eating, reading, sleeping, painting, drawing, map, document, screenshot, logo, pattern
"""
EVERYDAY = [subject.strip() for subject in _SUBJECTS.split(",")]
